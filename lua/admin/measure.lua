#!lua flags=no-writes
-- Weigh keys. ARGV: the names of the keys of an id, with spaces, then ids ("" if a key has none).
-- Returns the bytes of each id, 0 if it is gone and below 0 if the server does not tell; and for
-- slots each state (ABSENT for none), followed by its count.
local base = require("lib/base")
local sizes, counts, states, told = {}, {}, {}, true

for name in ARGV[1]:gmatch("%S+") do
  for i = 2, #ARGV do
    local key = ARGV[i] == "" and base.prefix .. name or base.key(name, ARGV[i])
    local bytes = told and redis.pcall("MEMORY", "USAGE", key) or 0
    told = told and type(bytes) == "number"
    if not told then bytes = -redis.call("EXISTS", key) end
    sizes[i - 1] = (sizes[i - 1] or 0) + bytes
    if name == "slot" and bytes ~= 0 then
      local state = redis.pcall("HGET", key, "state")
      if type(state) ~= "string" then state = base.ABSENT end
      counts[state] = (counts[state] or 0) + 1
    end
  end
end
for state, count in pairs(counts) do states[#states + 1], states[#states + 2] = state, count end
return { sizes, states }
