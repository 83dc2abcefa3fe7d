#!lua flags=no-writes
-- One step through this partition's dead letters, or one conversation's, the oldest first.
-- ARGV: conversation, kind and a part of the error ("" for any), the least and the greatest time,
-- and how many letters of that least time earlier steps have seen.
-- Returns the least time and that number for the next step (nil at the end), then for each letter
-- that matches: its id, time, kind and the start of its error.
local base = require("lib/base")
local id, kind, part, least, seen = ARGV[1], ARGV[2], ARGV[3], ARGV[4], tonumber(ARGV[6])
local STEP, ERROR_BYTES = 500, 300
local index = id == "" and base.prefix .. "dead" or base.key("failed", id)
local page = base.read("ZRANGE", index,
  least, ARGV[5], "BYSCORE", "LIMIT", seen, STEP, "WITHSCORES")
local found = { false, 0 }

for i = 1, #page, 2 do
  if tonumber(page[i + 1]) ~= tonumber(least) then least, seen = page[i + 1], 0 end
  seen = seen + 1
  local f = base.read("HMGET", base.key("dead", page[i]), "kind", "error")
  if f[1] and f[2] and (kind == "" or f[1] == kind) and f[2]:find(part, 1, true) then
    found[#found + 1] = { page[i], tonumber(least), f[1], f[2]:sub(1, ERROR_BYTES) }
  end
end
if #page == 2 * STEP then found[1], found[2] = least, seen end
return found
