#!lua flags=allow-oom
-- Delete one record, even a damaged one. ARGV: type, id.
local declared = require("records/registry").load(ARGV[1])

return require("lib/receipt").once(function()
  declared.delete(ARGV[2], declared.owner(ARGV[2]), "cleared")
end)
