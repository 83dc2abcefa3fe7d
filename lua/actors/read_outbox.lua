#!lua flags=allow-oom
-- Returns the first entries of an outbox, up to about 500 KB. ARGV: kind, id.
local base = require("lib/base")
local kind, id = ARGV[1], ARGV[2]

-- Being a write, this makes `replicas` cover the commits that added the entries. Else a failover
-- could undo a turn whose letter another shard already has.
require("lib/outbox").put_off(kind, id)
return require("lib/page").read(base.key("outbox", kind .. ":" .. id), 0, 100)
