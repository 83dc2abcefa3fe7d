#!lua flags=no-writes
-- Describe a memory. ARGV: memory, the flag of memory/expiry, and the first character of each list
-- to count. Returns its head, and the length of each list.
local base = require("lib/base")
local keys = require("memory/keys")

if require("memory/expiry").due() then return "expired" end
local counts = {}
for list in ARGV[3]:gmatch(".") do
  counts[#counts + 1] = base.read("ZLEXCOUNT", keys.order, "[" .. list, "(" .. list .. "\255")
end
return { base.read("HGETALL", keys.head), counts }
