#!lua
-- Look at the mailbox in which release 0.1.0 kept a chat's updates, and store one if it allows.
-- ARGV: that mailbox's id, its kind, the update's id, "1" if the update may pass those that wait
-- there, then its delivery (see mailboxes/delivery) if that is for this partition.
-- Returns 1 if it was stored, 0 for a duplicate, "behind" if it must join the old mailbox, or
-- "clear" if it may be sent.
local base = require("lib/base")
local delivery = require("mailboxes/delivery")
local old = ARGV[2] .. ":" .. ARGV[1]

return require("lib/receipt").once(function()
  if base.read("ZSCORE", base.key("seen", old), ARGV[3]) then return 0 end
  if ARGV[4] ~= "1" and base.read("ZCARD", base.key("mail", old)) > 0 then return "behind" end
  if not ARGV[5] then return "clear" end
  local plan, count = delivery.check(ARGV, 5, #ARGV)
  delivery.deliver(plan)
  return count
end)
