#!lua
-- Store an item. ARGV: id, user ("" to keep its owner), then fields with their values.
local base = require("lib/base")
local item = require("checkpoints/item")
local id, user = ARGV[1], ARGV[2]

return require("lib/receipt").once(function()
  local key = base.key("item", id)
  local was = base.read("HMGET", key, "created", "updated", "user")
  base.read("ZCARD", item.list)
  -- Searchers know a changed item by `updated`, so it moves even if the clock does not.
  local now = string.format("%.0f", math.max(base.micros(), (tonumber(was[2]) or 0) + 1))
  local created = was[1] or now
  local listed = id:gsub(":", ":" .. created .. ":" .. now .. ":", 1)
  if user == "" then user = was[3] end
  if was[1] then item.delete(id) end
  redis.call("HSET", key, "created", created, "updated", now, "listed", listed, unpack(ARGV, 3))
  redis.call("ZADD", item.list, 0, listed)
  if user then
    redis.call("HSET", key, "user", user)
    require("lib/index").own(user, "item", id)
  end
end)
