-- Slots, as admin's scripts see them. See records/registry.
local base = require("lib/base")
local helpers = require("records/helpers")
local slot, slots = helpers.per_conversation({}), { expiring = true }

function slot.entries(id, user)
  return { { base.prefix .. "slots", id }, helpers.owned(user, "slot:" .. id) }
end

function slot.relist(id, user, expires) require("slots/slot").expire(id, user, expires) end

function slot.delete(id, user, reason)
  require("turns/lease").void(id, reason)
  require("slots/slot").delete(id, user)
end

function slots.target(id) return "slot:" .. id end

return { records = { slot = slot }, indexes = { slots = slots } }
