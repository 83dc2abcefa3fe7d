-- A long-term memory. See admin/kinds.
local base = require("lib/base")
local index = require("lib/index")
local shared = require("admin/kinds/shared")
local MEMORY_KEYS = { "", "-entries", "-rows", "-order", "-digests", "-log", "-next" }

return {
  main = "memory-entries",
  count = function(id) return { memories = base.read("HLEN", base.key("memory-entries", id)) } end,
  owner = shared.field("memory", "user"),
  -- Its log tells what else changed between pages: see admin/memory_changes.
  stamp = shared.field("memory", "epoch"),
  revision = shared.field("memory", "revision"),
  entries = function(id, user) return { shared.owned(user, "memory:" .. id) } end,
  list = function(id, user) index.own(user, "memory", id) end,
  renew = function(id, token)
    local key = base.key("memory", id)
    local position = redis.call("XADD", base.key("memory-log", id), "*", "revision", token)
    redis.call("HDEL", key, "reindexing")
    redis.call("HSET", key, "epoch", token, "revision", token, "position", position)
  end,
  delete = function(id, user)
    for _, ending in ipairs(MEMORY_KEYS) do
      redis.call("UNLINK", base.key("memory" .. ending, id))
    end
    index.disown(user, "memory", id)
  end,
  torn = function(id)
    local entries = redis.call("HLEN", base.key("memory-entries", id))
    return redis.call("ZCARD", base.key("memory-order", id)) < 2 * entries
      or redis.call("EXISTS", base.key("memory-digests", id)) == 0
  end,
}
