#!lua flags=no-writes
-- Walk up from a checkpoint until each of some channels has a value, a page at a time.
-- ARGV: id, ns, the position whose parent comes first ("" for the newest), then the channels.
-- Returns the position to go on from ("" at the end), then for each ancestor its batches and the
-- channels that have their value there, each followed by that value. Nil if it was pruned.
local thread = require("checkpoints/thread")
local STEPS = 500
local record, ns = thread.open(ARGV[1]), ARGV[2]
local position = ARGV[3] ~= "" and ARGV[3] or thread.latest(record, ns)
local links = position and redis.call("HGET", record.key, "links:" .. position)
if not links and ARGV[3] ~= "" and thread.latest(record, ns) then return nil end
local values = "value:" .. ns .. ":"
local wanted, left, bytes, reply = {}, #ARGV - 3, 0, { "" }
for i = 4, #ARGV do wanted[ARGV[i]] = true end

while links and left > 0 do
  if bytes > limits.REPLY_BYTES or #reply > STEPS then
    reply[1] = position
    break
  end
  position = ns .. ":" .. links:match("^[^\n]*")
  local f = redis.call("HMGET", record.key, "links:" .. position, "writes:" .. position)
  links = f[1]
  if not links then break end
  local batches, seeds = thread.batches(record, position, f[2]), {}
  for _, batch in ipairs(batches) do bytes = bytes + #(batch or "") end
  for version, channel in links:gmatch("\n(([^:\n]*):[^\n]*)") do
    local value = wanted[channel] and redis.call("HGET", record.key, values .. version)
    if value then
      seeds[#seeds + 1] = channel
      seeds[#seeds + 1] = value
      wanted[channel], left = nil, left - 1
    end
  end
  reply[#reply + 1] = { batches, seeds }
end
return reply
