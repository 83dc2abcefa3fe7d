#!lua
-- Move entries to other tiers. ARGV: memory, then an id and a tier for each.
-- Returns how many moved.
local keys = require("memory/keys")
local record = require("memory/record")
local shelf = require("memory/shelf")

return require("lib/receipt").once(function()
  shelf.open()
  local found, moved = {}, 0
  for i = 2, #ARGV, 2 do found[i] = shelf.get(ARGV[i]) end
  for i = 2, #ARGV, 2 do
    local it, tier = found[i], ARGV[i + 1]
    if it and it.tier ~= tier then
      redis.call("ZREM", keys.order, record.ranked(it))
      it.tier, moved = tier, moved + 1
      redis.call("ZADD", keys.order, 0, record.ranked(it))
      shelf.save(it)
    end
  end
  return moved
end)
