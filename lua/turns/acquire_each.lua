#!lua
-- Take the leases of conversations that nobody holds or waits for.
-- ARGV: lease milliseconds, holder, then for each: 3, its id, ticket and user.
-- Returns for each its slot's hash, or nil if turns/acquire has to be asked. So does a repeat.
local base = require("lib/base")
local holding = require("turns/holding")
local millis, holder, slots = tonumber(ARGV[1]), ARGV[2], {}

for i = 4, #ARGV, 4 do
  local id, granted, slot = ARGV[i], false, nil
  if redis.call("EXISTS", base.key("lease", id), base.key("line", id)) == 0 then
    granted, slot = pcall(holding.grant, id, ARGV[i + 1], millis, holder, ARGV[i + 2])
  end
  slots[i / 4] = granted and slot
end
return slots
