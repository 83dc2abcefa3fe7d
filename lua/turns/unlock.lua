#!lua flags=allow-oom
-- Release a lock, and refuse if it was lost meanwhile. ARGV: id, token.
local lease = require("turns/lease")

return require("lib/receipt").once(function()
  local held = lease.read(ARGV[1])
  if not held or held.token ~= ARGV[2] then require("lib/base").refuse("LOST") end
  require("turns/holding").release(ARGV[1], held)
end)
