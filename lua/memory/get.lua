#!lua flags=no-writes
-- Read one field. ARGV: memory, the flag of memory/expiry, the name of a hash, the field.
local base = require("lib/base")

if require("memory/expiry").due() then return "expired" end
return base.read("HGET", base.key(ARGV[3], ARGV[1]), ARGV[4])
