#!lua flags=allow-oom
-- Extend a lease. ARGV: id, token, milliseconds.
-- Returns "lost" if another holder has it, why it is void if it is, else "".
local lease = require("turns/lease")
local held = lease.read(ARGV[1])

if not held or held.token ~= ARGV[2] then return "lost" end
require("turns/holding").renew(ARGV[1], held, tonumber(ARGV[3]))
return held.void or ""
