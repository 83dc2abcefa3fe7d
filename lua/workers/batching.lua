-- `batch` has a worker's `size`, `restart`, and `quiet` and `wait` in microseconds.
local base = require("lib/base")
local BATCH_BYTES = 4000000
local batching = {}

-- Add the messages that follow the first to `taken`. Returns the moment from which they may run.
function batching.gather(box, taken, batch, pinned)
  local now, key = base.micros(), base.key("mailbox", box)
  local most, bytes = math.min(pinned or batch.size, batch.size), #taken.envelopes[1]
  local newest = math.max(now, tonumber(taken.last) or 0)
  local ready = redis.call("ZRANGE", base.key("mail", box), "-inf", newest,
    "BYSCORE", "LIMIT", "0", most, "WITHSCORES")
  local first, latest = tonumber(ready[2]), tonumber(ready[#ready])
  if first < 0 then return now end -- An interrupt runs alone, and at once.
  local open = not pinned and #ready < 2 * most and latest <= now and now < first + batch.wait
  for i = 3, #ready, 2 do open = open and ready[i]:sub(1, 6) ~= "timer:" end
  if open and taken.tries == "0" and now < latest + batch.quiet then
    return math.min(latest + batch.quiet, first + batch.wait)
  end
  local owner = taken.notes and taken.notes.owner or nil -- What a turn sends has one owner.
  for i = 3, #ready, 2 do
    local name = ready[i]
    local found = redis.call("HMGET", key, name, "notes:" .. name, "retry:" .. name)
    local notes = found[2] and cjson.decode(found[2]) or {}
    bytes = bytes + #(found[1] or "")
    if name:sub(1, 6) == "timer:" or notes.alone or notes.steps or bytes > BATCH_BYTES
      or notes.owner ~= owner or (tonumber(found[3]) or 0) > now then
      return now
    end
    taken.names[(i + 1) / 2], taken.envelopes[(i + 1) / 2] = name, found[1] or ""
  end
  taken.restart = open and batch.restart
  return now
end

return batching
