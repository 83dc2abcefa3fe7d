-- The slot's section of a commit (see turns/sections), which every commit that stores anything has.
-- Arguments: ttl, the birth token and the state that the turn loaded, then for each changed field
-- its name, its new value and the value that the turn loaded, or "#" and the SHA-1 of that.
-- With the ttl alone it only renews the expiry, and conflicts with nothing.
-- It replies with the birth token.
local base = require("lib/base")
local slot = require("slots/slot")
local section = {}

function section.check(commit, args)
  if #args == 1 then
    local plan = slot.plan(commit.id, {})
    plan.ttl = plan.birth and tonumber(args[1])
    return plan
  end
  local birth, changes = args[2], { args[4], args[5] }
  if commit.held.void then base.refuse("VOID", commit.held.void) end
  for i = 7, #args, 3 do changes[#changes + 1], changes[#changes + 2] = args[i], args[i + 1] end
  local plan = slot.plan(commit.id, changes)
  if birth ~= "" and plan.birth ~= birth then base.refuse("VOID", "cleared") end
  if (plan.state or base.ABSENT) ~= args[3] then base.refuse("CONFLICT", "the state") end
  for n = 1, #changes / 2 do
    local old, loaded = plan.old[n] or base.ABSENT, args[3 * n + 3]
    if old ~= loaded and (#loaded ~= 41 or "#" .. redis.sha1hex(old) ~= loaded) then
      base.refuse("CONFLICT", "the field " .. changes[2 * n - 1]:sub(6, 105))
    end
  end
  -- A turn that stores anything renews the slot's expiry, even if no field changed.
  local ttl = args[1] == "0" and 0 or tonumber(args[1])
  local writes = #changes > 0 or plan.expires or (ttl > 0 and plan.birth)
  commit.reply, plan.ttl = birth, writes and ttl
  return plan
end

function section.apply(commit, plan)
  if not plan.ttl then return end
  commit.reply = slot.apply(plan, commit.user, plan.ttl, commit.token)
  if plan.ttl > 0 or plan.empty then commit.lease_changed = true end
end

return section
