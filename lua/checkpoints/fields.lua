#!lua flags=no-writes
-- Read fields of a thread, in order, until they pass a page's size. ARGV: id, then the fields.
local base = require("lib/base")
local BYTES = 500000
local key, values, bytes = base.key("thread", ARGV[1]), {}, 0

for i = 2, #ARGV do
  values[i - 1] = base.read("HGET", key, ARGV[i])
  bytes = bytes + #(values[i - 1] or "")
  if bytes > BYTES then break end
end
return values
