#!lua flags=no-writes
-- A page of one list in `memory-order`, from its highest member down.
-- ARGV: memory, the list's first character, the length of a member before its id, the member to go
-- on after or "", and the most entries to return.
-- Returns the member to go on after, or "" at the end, then the id and record of each entry.
local base = require("lib/base")
local keys = require("memory/keys")
local list, width, after, limit = ARGV[2], tonumber(ARGV[3]), ARGV[4], tonumber(ARGV[5])
local MOST_BYTES = 500000

local top = "(" .. (after == "" and list .. "\255" or after)
local members = base.read("ZREVRANGEBYLEX", keys.order, top, "[" .. list, "LIMIT", 0, limit)
local reply, bytes = { #members == limit and members[limit] or "" }, 0
for _, member in ipairs(members) do
  local id = member:sub(width + 1)
  local raw = base.read("HGET", keys.entries, id)
  if raw then
    reply[#reply + 1] = id
    reply[#reply + 1] = raw
    bytes = bytes + #raw
    if bytes > MOST_BYTES then
      reply[1] = member
      break
    end
  end
end
return reply
