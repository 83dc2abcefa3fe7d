#!lua flags=no-writes
-- Returns which of the commands in ARGV this connection's user may not run. See lib/acl.
return require("lib/acl").denied(1)
