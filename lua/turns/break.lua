#!lua flags=allow-oom
-- Take the lease of conversation ARGV[1] from its holder, whose commit will be refused.
-- Returns 1 if there was one, else 0.
local lease = require("turns/lease")
local id = ARGV[1]

return require("lib/receipt").once(function()
  local held = lease.read(id)
  if not held then return 0 end
  lease.void(id, "broken")
  require("turns/holding").release(id, held)
  return 1
end)
