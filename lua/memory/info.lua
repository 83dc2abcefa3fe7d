#!lua flags=no-writes
-- Describe a memory. ARGV: memory, then the first character of each list to count.
-- Returns its head, and the length of each list.
local base = require("lib/base")
local keys = require("memory/keys")

local counts = {}
for i = 2, #ARGV do
  counts[i - 1] = base.read("ZLEXCOUNT", keys.order, "[" .. ARGV[i], "(" .. ARGV[i] .. "\255")
end
return { base.read("HGETALL", keys.head), counts }
