-- An item is the hash `item:<id>`. The partition's sorted set `items` has its field `listed`, which
-- is its id with the moments of its first and last write. See docs/langgraph.md.
local base = require("lib/base")
local item = { list = base.prefix .. "items", delete = false }

-- Delete an item, even a damaged one.
function item.delete(id)
  local key = base.key("item", id)
  local f = redis.pcall("HMGET", key, "listed", "user")
  if f[1] then redis.call("ZREM", item.list, f[1]) end
  require("lib/index").disown(f[2], "item", id)
  redis.call("UNLINK", key)
end

return item
