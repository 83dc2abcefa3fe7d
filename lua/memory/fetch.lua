#!lua flags=no-writes
-- Read entries, and what tells whether the index that chose them was current. ARGV: memory, ids.
-- Returns the revision, the number of rows, the time and the records.
local base = require("lib/base")
local keys = require("memory/keys")

return {
  base.read("HGET", keys.head, "revision") or "",
  base.read("HLEN", keys.rows),
  string.format("%.0f", base.micros()),
  base.chunked("HMGET", keys.entries, ARGV, 2),
}
