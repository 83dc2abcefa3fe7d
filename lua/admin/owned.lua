#!lua flags=no-writes
-- One step through what a user owns. ARGV: user, the index ("owned" or "user"), the cursor.
-- Returns the next cursor, and for each record: kind, id, then the name and number of the things
-- that it holds. A record may come again in a later step.
local base = require("lib/base")
local holdings = require("admin/holdings")
local user, index = ARGV[1], ARGV[2]
local page = base.read("ZSCAN", base.key(index, user), ARGV[3], "COUNT", 200)
local members = {}

for i = 1, #page[2], 2 do
  members[#members + 1] = (index == "user" and "session:" or "") .. page[2][i]
end
local records = holdings.find(user, members)
for _, record in ipairs(records) do
  for name, count in pairs(holdings.count(record[1], record[2])) do
    record[#record + 1] = name
    record[#record + 1] = count
  end
end
return { page[1], records }
