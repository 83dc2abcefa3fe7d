#!lua flags=no-writes
-- A page of this partition's namespaces, in order.
-- ARGV: where to start and end, for ZRANGEBYLEX, and the size of a page.
local base = require("lib/base")
local from, to, size, found = ARGV[1], ARGV[2], tonumber(ARGV[3]), {}

while #found < size do
  local listed = base.read("ZRANGEBYLEX", base.prefix .. "items", from, to, "LIMIT", "0", "1")[1]
  if not listed then break end
  found[#found + 1] = listed:match("^[^:]*")
  from = "[" .. found[#found] .. ";"
end
return found
