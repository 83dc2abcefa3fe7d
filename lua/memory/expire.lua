#!lua flags=allow-oom
-- Delete entries whose `expires_at` has come, and all that was derived from them.
-- ARGV: memory, the most to delete. Returns how many were due.
local base = require("lib/base")
local entry = require("memory/entry")
local keys = require("memory/keys")
local repository = require("memory/repository")

return repository.write(function()
  local last = "(x" .. string.format("%018.0f", base.micros()) .. "\255"
  local due = redis.call("ZRANGEBYLEX", keys.order, "(x", last, "LIMIT", 0, ARGV[2])
  local found = {}
  for i, member in ipairs(due) do found[i] = repository.get(member:sub(20)) end
  for i, member in ipairs(due) do
    redis.call("ZREM", keys.order, member)
    if found[i] and entry.expiring(found[i]) == member then repository.remove(found[i].id) end
  end
  if redis.call("ZLEXCOUNT", keys.order, "(x", "(y") == 0 then
    redis.call("HDEL", keys.head, "expiring")
    redis.call("HDEL", keys.digests, "expiring")
  end
  return #due
end)
