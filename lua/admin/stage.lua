#!lua
-- Add a page to one part of a record that is too large for a single script. Until admin/write moves
-- it into place it is `staging:<name><part>`, which expires if the import dies.
-- ARGV: the record's type, name, part, its Redis type, then the content.
local base = require("lib/base")
local parts = require("admin/parts")
local declared, part, type = require("records/registry").load(ARGV[1]), ARGV[3], ARGV[4]
local KEEP_MILLIS = 600000

return require("lib/receipt").once(function()
  local key_of = parts.staged(ARGV[2])
  parts.write(declared, key_of, part, type, base.slice(5, #ARGV))
  for _, each in ipairs({ part, unpack(declared.derived or {}) }) do
    redis.call("PEXPIREAT", key_of(each), base.millis() + KEEP_MILLIS)
  end
end)
