-- The section of a commit (see turns/sections) for its sends and timers.
-- Arguments: how many of them are deliveries for this partition, those, and then outbox entries.
local delivery = require("mailboxes/delivery")
local section = {}

function section.check(commit, args)
  local entries = args[1] + 2
  delivery.sender = commit
  local plan = { delivery.check(args, 2, entries - 1), entries <= #args and entries, args }
  if plan[2] then require("mailboxes/outbox").check(args, entries) end
  return plan
end

function section.apply(_, plan)
  delivery.deliver(plan[1])
  if plan[2] then require("mailboxes/outbox").add(plan[3], plan[2]) end
end

return section
