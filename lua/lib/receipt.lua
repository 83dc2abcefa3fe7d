-- Makes a write safe to send again. The last argument of a script that requires this module is
-- "<writer> <number of this call> <the writer's lowest unsettled number>"; it is taken off ARGV.
-- A receipt holds a short result, never users' text: erasing a user does not reach it.
local base = require("lib/base")
local writer, number, floor = table.remove(ARGV):match("^(%S+) (%d+) (%d+)$")

-- `token` is unique to this call, and the same each time that the call is sent.
local receipt = { token = writer .. "." .. number, replayed = false, once = false }

-- Call `write` unless this call ran before. Returns its result as text, "" for none.
function receipt.once(write)
  local key = base.key("writer", writer)
  local found = redis.call("HMGET", key, "floor", "keep", number)
  local known, stored = tonumber(found[1]), found[3]
  -- Only the client knows whether an earlier attempt may have run, so it decides what follows.
  if not known then base.refuse("NOWRITER") end
  if tonumber(number) < known then base.refuse("SETTLED") end
  -- This is a write even on a replay, so that a WAIT after it covers the first attempt.
  redis.call("PEXPIRE", key, found[2])
  if stored then
    if stored:sub(1, 1) == "-" then base.refuse(stored:sub(2), "(see the first attempt)") end
    receipt.replayed = true
    return stored:sub(2)
  end

  base.on_refusal = function(word) redis.call("HSET", key, number, "-" .. word) end
  local result = write() or ""
  base.on_refusal = false
  if type(result) == "number" then result = string.format("%.0f", result) end
  local settled = tonumber(floor) - known
  if settled <= 0 then
    redis.call("HSET", key, number, "+" .. result)
    return result
  end
  redis.call("HSET", key, number, "+" .. result, "floor", floor)
  redis.call("HDEL", key, found[1])
  for old = known + 1, known + settled - 1 do redis.call("HDEL", key, string.format("%d", old)) end
  return result
end

return receipt
