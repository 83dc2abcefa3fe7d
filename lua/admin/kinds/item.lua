-- An item of LangGraph's store. See admin/kinds.
local base = require("lib/base")
local index = require("lib/index")
local shared = require("admin/kinds/shared")

return {
  count = function() return { items = 1 } end,
  owner = shared.field("item", "user"),
  entries = function(id, user)
    local listed = redis.call("HGET", base.key("item", id), "listed")
    return { { base.prefix .. "items", listed }, shared.owned(user, "item:" .. id) }
  end,
  list = function(id, user)
    local listed = redis.call("HGET", base.key("item", id), "listed")
    redis.call("ZADD", base.prefix .. "items", 0, listed)
    index.own(user, "item", id)
  end,
  delete = function(id) require("checkpoints/item").delete(id) end,
}
