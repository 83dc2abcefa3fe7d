-- A slot. See admin/kinds.
local base = require("lib/base")
local shared = require("admin/kinds/shared")

return {
  count = function() return { slots = 1 } end,
  owner = shared.field("slot", "user"),
  entries = function(id, user)
    return { { base.prefix .. "slots", id }, shared.owned(user, "slot:" .. id) }
  end,
  list = function(id, user, expires) require("lib/slot").expire(id, user, expires) end,
  delete = function(id, user, reason)
    require("lib/lease").void(id, reason)
    require("lib/slot").delete(id, user)
  end,
}
