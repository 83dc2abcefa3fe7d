#!lua flags=no-writes
-- Weigh keys of one kind. ARGV: the kind of key, then ids ("" for a key that has none).
-- Returns how many exist, their bytes (-1 if the server does not tell), and for slots each state
-- (ABSENT for none) followed by its count.
local base = require("lib/base")
local kind = ARGV[1]
local found, counts = { 0, 0 }, {}

for i = 2, #ARGV do
  local key = ARGV[i] == "" and base.prefix .. kind or base.key(kind, ARGV[i])
  local bytes = found[2] >= 0 and redis.pcall("MEMORY", "USAGE", key)
  if type(bytes) == "table" then found[2] = -1 end
  if type(bytes) == "number" then found[2] = found[2] + bytes end
  if type(bytes) == "number" or redis.call("EXISTS", key) == 1 then
    found[1] = found[1] + 1
    if kind == "slot" then
      local state = redis.pcall("HGET", key, "state")
      if type(state) ~= "string" then state = base.ABSENT end
      counts[state] = (counts[state] or 0) + 1
    end
  end
end
for state, count in pairs(counts) do
  found[#found + 1] = state
  found[#found + 1] = count
end
return found
