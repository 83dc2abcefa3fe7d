#!lua flags=no-writes
-- One step through the mailboxes of one kind, in the order in which they are due.
-- ARGV: kind, the rank to start at, and how many microseconds ahead to look ("" for no limit).
-- Returns the next rank (0 at the end), the items that may run now, those that may later, how many
-- microseconds the oldest has waited, and its actor.
local base = require("lib/base")
local queue = require("admin/queue")
local kind, rank, ahead = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local STEP = 500
local key, now = base.key("due", kind), base.micros()
local size = ahead and base.read("ZCOUNT", key, "-inf", now + ahead) or base.read("ZCARD", key)
local found = { rank + STEP < size and rank + STEP or 0, 0, 0, 0, "" }

if rank >= size then return found end
for _, member in ipairs(redis.call("ZRANGE", key, rank, math.min(rank + STEP, size) - 1)) do
  local what, id = member:match("^([^:]*):(.*)$")
  if what == "outbox" then
    found[2] = found[2] + base.read("LLEN", base.key("outbox", kind .. ":" .. id))
  else
    local ready, later, since = queue.depth(kind .. ":" .. id)
    found[2], found[3] = found[2] + ready, found[3] + later
    if ready > 0 and now - since >= found[4] then found[4], found[5] = now - since, id end
  end
end
return found
