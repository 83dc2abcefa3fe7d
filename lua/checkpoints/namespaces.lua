#!lua flags=no-writes
-- A page of this partition's namespaces, in order. ARGV: where to start and end, for ZRANGEBYLEX.
local base = require("lib/base")
local PAGE = 1000
local from, found = ARGV[1], {}

while #found < PAGE do
  local listed = base.read("ZRANGEBYLEX", base.prefix .. "items", from, ARGV[2], "LIMIT", 0, 1)[1]
  if not listed then break end
  found[#found + 1] = listed:match("^[^:]*")
  from = "[" .. found[#found] .. ";"
end
return found
