#!lua flags=no-writes
-- Returns the time, and `depth.mailboxes` of its arguments.
local mailboxes = require("mailboxes/depth").mailboxes(ARGV[1], tonumber(ARGV[2]))
return { require("lib/base").micros(), mailboxes }
