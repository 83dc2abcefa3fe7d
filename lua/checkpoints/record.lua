-- A graph's threads and items, as admin's scripts see them. See records/registry.
local base = require("lib/base")
local helpers = require("records/helpers")

local thread = helpers.per_conversation({ keys = { "thread", "checkpoints" }, strict = true })

function thread.stamp(id)
  local key = base.key("thread", id)
  return table.concat({
    base.read("HGET", key, "epoch") or "",
    redis.call("HLEN", key),
    base.read("ZCARD", base.key("checkpoints", id)),
  }, " ")
end

function thread.entries(id, user)
  local listed = helpers.exists("checkpoints", id) and user
  return { helpers.owned(user, "thread:" .. id), helpers.owned(listed, "checkpoints:" .. id) }
end

function thread.renew(id, token)
  local key = base.key("thread", id)
  if redis.call("HEXISTS", key, "epoch") == 1 then redis.call("HSET", key, "epoch", token) end
end

function thread.delete(id, _, reason)
  require("turns/lease").void(id, reason)
  require("checkpoints/thread").delete(id)
end

function thread.torn(id)
  local key, list = base.key("thread", id), base.key("checkpoints", id)
  local lost = redis.call("HEXISTS", key, "epoch") == 1 and redis.call("EXISTS", list) == 0
  return lost and function()
    for _, name in ipairs(redis.call("HKEYS", key)) do
      local ns, checkpoint = name:match("^checkpoint:([^:]*):(.*)")
      if ns then
        local era = tonumber(redis.call("HGET", key, "era:" .. name:sub(12)) or 0)
        redis.call("ZADD", list, 0, ns .. require("checkpoints/thread").order(era, checkpoint))
      end
    end
    local expires = helpers.expiry(key)
    if expires then redis.call("PEXPIREAT", list, expires) end
  end
end

local item, items = {}, {}

local function is_related(id, user)
  return redis.pcall("HEXISTS", base.key("item", id), "related:" .. user) == 1
end

function item.entries(id)
  local entries = { { base.prefix .. "items", helpers.get("item", id, "listed") } }
  for _, user in ipairs(require("checkpoints/item").users(id)) do
    entries[#entries + 1] = helpers.owned(user, "item:" .. id)
  end
  return entries
end

function item.relist(id)
  redis.call("ZADD", base.prefix .. "items", 0, helpers.get("item", id, "listed"))
  helpers.add_entries(item.entries(id))
end

function item.holds(id, user) return is_related(id, user) or (item.owner(id) or user) == user end

function item.keeps(id, user) return is_related(id, user) and item.owner(id) ~= user end

function item.disown(id, user) redis.call("HDEL", base.key("item", id), "related:" .. user) end

function item.delete(id) require("checkpoints/item").delete(id) end

function items.target(member) return "item:" .. member:gsub(":%d+:%d+:", ":", 1) end

return { records = { thread = thread, item = item }, indexes = { items = items } }
