-- Makes a write safe to send again. The last argument of a script that requires this module is
-- "<writer> <number of this call> <the writer's lowest unsettled number> <new TTL, if one is due>";
-- it is taken off ARGV.
-- A receipt holds a short result, never users' text: erasing a user does not reach it.
local base = require("lib/base")
local writer, number, floor, ttl = table.remove(ARGV):match("^(%S+) (%d+) (%d+) (%d*)$")

-- `token` is unique to this call, and the same each time that the call is sent.
local receipt = { token = writer .. "." .. number, replayed = false }

-- Call `write` unless this call ran before. Returns its result as text, "" for none.
function receipt.once(write)
  local key = base.key("writer", writer)
  local found = redis.call("HMGET", key, "floor", number)
  -- Only the client knows whether an earlier attempt may have run, so it decides what follows.
  if not found[1] then base.refuse("NOWRITER") end
  local known, stored = found[1] + 0, found[2]
  if number + 0 < known then base.refuse("SETTLED") end
  if ttl ~= "" then redis.call("PEXPIRE", key, ttl) end
  if stored then
    -- A replay writes too, so that a WAIT after it covers the first attempt.
    redis.call("HSET", key, number, stored)
    if stored:sub(1, 1) == "-" then base.refuse(stored:sub(2), "(see the first attempt)") end
    receipt.replayed = true
    return stored:sub(2)
  end

  base.on_refusal = function(word) redis.call("HSET", key, number, "-" .. word) end
  local result = write() or ""
  base.on_refusal = false
  if type(result) == "number" then result = base.digits(result) end
  local settled = floor == found[1] and 0 or floor - known
  if settled <= 0 then
    redis.call("HSET", key, number, "+" .. result)
    return result
  end
  redis.call("HSET", key, number, "+" .. result, "floor", floor)
  if settled == 1 then
    redis.call("HDEL", key, found[1])
  else
    local old = {}
    for i = 1, settled do old[i] = string.format("%d", known + i - 1) end
    base.chunked("HDEL", key, old)
  end
  return result
end

return receipt
