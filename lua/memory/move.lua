#!lua
-- Move entries to other tiers. ARGV: memory, then an id and a tier for each.
-- Returns how many moved.
local keys = require("memory/keys")
local entry = require("memory/entry")
local repository = require("memory/repository")

return repository.write(function()
  local found, moved = {}, 0
  for i = 2, #ARGV, 2 do found[i] = repository.get(ARGV[i]) end
  for i = 2, #ARGV, 2 do
    local it, tier = found[i], ARGV[i + 1]
    if it and it.tier ~= tier then
      redis.call("ZREM", keys.order, entry.ranked(it))
      it.tier, moved = tier, moved + 1
      redis.call("ZADD", keys.order, 0, entry.ranked(it))
      repository.save(it)
    end
  end
  return moved
end)
