#!lua flags=no-writes
-- One step through what a user owns.
-- ARGV: user, the only type to find ("" for all), "1" to count, then for each index of theirs: its
-- name, what makes its members "<name>:<id>", and its cursor.
-- Returns the next cursors, and for each record: its type's name, its id, whether erasure keeps it,
-- then the name and number of the things that it holds. A record may come again in a later step.
local base = require("lib/base")
local owned = require("admin/owned_records")
local user, members, cursors = ARGV[1], {}, {}

for at = 4, #ARGV, 3 do
  local page = base.read("ZSCAN", base.key(ARGV[at], user), ARGV[at + 2], "COUNT", "200")
  cursors[#cursors + 1] = page[1]
  for i = 1, #page[2], 2 do members[#members + 1] = ARGV[at + 1] .. page[2][i] end
end
local records = owned.find(user, members, ARGV[2] ~= "" and ARGV[2])
for _, record in ipairs(records) do
  local declared, id = require("records/registry").get(record[1]), record[2]
  record[3] = declared.keeps and declared.keeps(id, user) and 1 or 0
  for thing, count in pairs(ARGV[3] == "1" and declared.count(id, user) or {}) do
    record[#record + 1] = thing
    record[#record + 1] = count
  end
end
return { cursors, records }
