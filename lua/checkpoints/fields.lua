#!lua flags=no-writes
-- Read fields of a thread, in order, until they pass a page's size.
-- ARGV: id, how a value must begin if it is to be sent, then the fields.
local base = require("lib/base")
local key, values, bytes = base.key("thread", ARGV[1]), {}, 0

for i = 3, #ARGV do
  local value = base.read("HGET", key, ARGV[i])
  values[i - 2] = value and value:sub(1, #ARGV[2]) == ARGV[2] and value
  bytes = bytes + #(value or "")
  if bytes > limits.REPLY_BYTES then break end
end
return values
