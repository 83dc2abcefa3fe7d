-- An item is the hash `item:<id>`. The partition's sorted set `items` has its field `listed`, which
-- is its id with the moments of its first and last write. See docs/langgraph.md.
local base = require("lib/base")
local item = { list = base.prefix .. "items" }

-- Those who list an item: its owner, and the users whose erasure leaves it and says so.
function item.users(id)
  local key, users = base.key("item", id), {}
  for _, field in ipairs(redis.pcall("HKEYS", key)) do
    users[#users + 1] = field == "user" and redis.call("HGET", key, field)
      or field:match("^related:(.*)")
  end
  return users
end

-- Delete an item, even a damaged one.
function item.delete(id)
  local key = base.key("item", id)
  local listed = redis.pcall("HMGET", key, "listed")[1]
  if listed then redis.call("ZREM", item.list, listed) end
  for _, user in ipairs(item.users(id)) do require("lib/index").disown(user, "item", id) end
  redis.call("UNLINK", key)
end

return item
