-- What a handler returned to `ask`. See admin/kinds.
local base = require("lib/base")
local index = require("lib/index")
local shared = require("admin/kinds/shared")

return {
  count = function() return { results = 1 } end,
  -- Only the index knows its user. If that is gone, the actor's slot may.
  owner = function(id)
    local actor = id:match("^[^:]*:[^:]*:(.*)$") or ""
    local user = shared.named(actor)
    return shared.is_listed(user, "result:" .. id) and user or shared.field("slot", "user")(actor)
  end,
  -- Mail to a plain string leaves no entry, so a missing one is no fault.
  entries = function(id, user)
    return { user and { base.key("owned", user), "result:" .. id, optional = true } or nil }
  end,
  list = function(id, user, expires) index.own(user, "result", id, expires) end,
  delete = function(id, user)
    redis.call("UNLINK", base.key("result", id))
    index.disown(user, "result", id)
  end,
}
