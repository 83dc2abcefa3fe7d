#!lua flags=no-writes
-- One step through the slots of this partition.
-- ARGV: the cursor, a pattern for ids, the state (ABSENT for any).
-- Returns the next cursor, then the ids that match.
local base = require("lib/base")
local any = ARGV[3] == base.ABSENT
local page = base.read("ZSCAN", base.prefix .. "slots", ARGV[1], "MATCH", ARGV[2], "COUNT", "1000")
local found = { page[1] }
for i = 1, #page[2], 2 do
  local key = base.key("slot", page[2][i])
  if any and redis.call("EXISTS", key) == 1 or redis.pcall("HGET", key, "state") == ARGV[3] then
    found[#found + 1] = page[2][i]
  end
end
return found
