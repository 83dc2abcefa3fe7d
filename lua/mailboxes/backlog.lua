#!lua flags=no-writes
-- One step through this partition's mailboxes, in the order in which they are due.
-- ARGV: how many microseconds ahead to look ("" for no limit), then a kind and the rank to go on
-- at, or nothing to start on every kind.
-- Returns the number of dead letters, then for each kind: its name, the rank to go on at (nil at
-- the end) and the sums of `depth.add`.
local base = require("lib/base")
local depth = require("mailboxes/depth")
local ahead, rank = tonumber(ARGV[1]), tonumber(ARGV[3]) or 0
local found, room = { base.read("ZCARD", base.prefix .. "dead") }, 500

for _, kind in ipairs(ARGV[2] and { ARGV[2] } or base.read("SMEMBERS", base.prefix .. "kinds")) do
  local key, sums = base.key("due", kind), { 0, 0, 0, 0, "" }
  local size = base.read("ZCOUNT", key, "-inf", ahead and base.micros() + ahead or "+inf")
  local count = math.min(size - rank, room)
  for _, member in ipairs(count > 0 and redis.call("ZRANGE", key, rank, rank + count - 1) or {}) do
    depth.add(sums, kind, member, 1)
    room = room - 1
  end
  found[#found + 1] = { kind, rank + count < size and rank + count, sums }
end
return found
