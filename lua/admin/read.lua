#!lua flags=no-writes
-- Read records of one type, as many as fit a reply. Only the last may be cut short.
-- ARGV: type, shape, the part and cursor at which the first record goes on, then ids.
-- Returns the last record's stamp, and the part and cursor at which it goes on (0 if it is whole);
-- then for a leading share of the ids: user, expiry (0 for none) and the content of each part. For
-- a record with a damaged key, that key and -1 stand in place of the first two.
local base = require("lib/base")
local helpers = require("records/helpers")
local parts = require("admin/parts")
local declared, shape = require("records/registry").load(ARGV[1]), parts.parse(ARGV[2])
local first, start, largest_of = tonumber(ARGV[3]), ARGV[4], declared.largest
local paged, NONE = declared.stamp or shape[1][2] == "stream", {}
local found, total = { "", 0, "" }, 0

-- Fills in the reply after position `at`.
local function read(id, at)
  local limit, cursor = total + limits.REPLY_BYTES, start
  local largest = largest_of and tonumber(largest_of(id) or "")
  for part = first, #shape do
    local key, content = base.key(shape[part][1], id), NONE
    while cursor and (total < limit or not paged) do
      local items
      items, cursor = parts.read(key, shape[part][2], cursor, paged, largest)
      for i = 1, #items do total = total + #items[i] + 8 end
      if content == NONE then
        content = items
      else
        for i = 1, #items do content[#content + 1] = items[i] end
      end
    end
    found[at + 2 + part] = content
    if cursor then
      found[2], found[3] = part, cursor
      break
    end
    cursor = "0"
  end
  if found[2] > 0 or first > 1 or start ~= "0" then
    found[1] = declared.stamp and declared.stamp(id) or ""
  end
  found[at + 1] = declared.owner(id) or ""
  found[at + 2] = helpers.expiry(base.key(declared.name, id)) or 0
end

for i = 5, #ARGV do
  if total >= limits.REPLY_BYTES then break end
  local at = #found
  for n = 1, 2 + #shape do found[at + n] = NONE end
  local readable, failure = pcall(read, ARGV[i], at)
  if not readable then
    found[at + 1], found[at + 2], found[2] = base.damaged_key(failure) or error(failure, 0), -1, 0
  end
end
return found
