#!lua
-- Add a page to one part of a record that is too large for a single script. Until admin/write moves
-- it into place it is `staging:<name>`, which expires if the import dies.
-- ARGV: name, type, then the content.
local base = require("lib/base")
local KEEP_MILLIS = 600000

return require("lib/receipt").once(function()
  local key = base.key("staging", ARGV[1])
  require("admin/parts").write(key, ARGV[2], base.slice(3, #ARGV))
  redis.call("PEXPIREAT", key, base.millis() + KEEP_MILLIS)
end)
