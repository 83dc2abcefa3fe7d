#!lua flags=no-writes
-- Returns the first entries of an outbox, up to about 500 KB. ARGV: kind, id.
local base = require("lib/base")

return require("lib/page").read(base.key("outbox", ARGV[1] .. ":" .. ARGV[2]), 0, 100)
