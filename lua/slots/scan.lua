#!lua flags=no-writes
-- Returns the cursor after ARGV[1], then the ids of the slots found on the way.
local base = require("lib/base")
local page = base.read("ZSCAN", base.prefix .. "slots", ARGV[1], "COUNT", "500")
local found = { page[1] }

for i = 1, #page[2], 2 do
  if redis.call("EXISTS", base.key("slot", page[2][i])) == 1 then found[#found + 1] = page[2][i] end
end
return found
