#!lua
-- Store an item. ARGV: id, its owner ("" if none is known), then these lists:
--   fields   with their values
--   named    the users who stay its owner if they are, and none is known
--   related  the users to whose erasure it is reported
local base = require("lib/base")
local receipt = require("lib/receipt")
local id, user = ARGV[1], ARGV[2] ~= "" and ARGV[2]
local fields, named, related = base.lists(3)

return receipt.once(function()
  local key, list = base.key("item", id), base.prefix .. "items"
  local was = base.read("HMGET", key, "created", "updated", "user", "listed")
  base.read("ZCARD", list)
  -- Searchers know a changed item by `updated`, so it moves even if the clock does not.
  local now = base.digits(math.max(base.micros(), (tonumber(was[2]) or 0) + 1))
  local created = was[1] or now
  local listed = id:gsub(":", ":" .. created .. ":" .. now .. ":", 1)
  for _, name in ipairs(named or {}) do user = user or (name == was[3] and name) end
  if was[4] then
    redis.call("ZREM", list, was[4])
    redis.call("HDEL", key, "user", "paths", "model", "row")
  end
  related = related or {}
  related[#related + 1] = was[3] or nil
  for _, other in ipairs(related) do
    if other ~= user then
      fields[#fields + 1], fields[#fields + 2] = "related:" .. other, "1"
      require("lib/index").own(other, "item", id)
    end
  end
  if user then
    fields[#fields + 1], fields[#fields + 2] = "user", user
    require("lib/index").own(user, "item", id)
  end
  redis.call("HSET", key, "created", created, "updated", now, "listed", listed, unpack(fields))
  redis.call("ZADD", list, "0", listed)
end)
