-- Lets conversations' records expire once they are idle. Each is a hash whose field `expires`
-- repeats its expiry, so that its next write sets that back to the store's own time to live.
-- ARGV: type, the milliseconds that one may be idle, then ids.
-- Returns "<deleted> <given an expiry>".
local base = require("lib/base")
local exists = require("records/helpers").exists
local registry = require("records/registry")
local declared, idle = registry.load(ARGV[1]), tonumber(ARGV[2])

local function has_work(conversation)
  for _, name in ipairs({ "mailbox", "schedule" }) do
    for _, id in ipairs(registry.get(name).of_conversation(conversation)) do
      if exists(name, id) then return true end
    end
  end
  return exists("lease", conversation)
end

local function expire(id, key, expires)
  redis.call("HSET", key, "expires", expires)
  for _, name in ipairs(declared.keys) do redis.call("PEXPIREAT", base.key(name, id), expires) end
  declared.relist(id, declared.owner(id), expires)
end

return { run = function(write)
  local deleted, expiring = 0, 0
  for i = 3, #ARGV do
    local id, key = ARGV[i], base.key(declared.main, ARGV[i])
    local f = redis.pcall("HMGET", key, "updated", "expires")
    -- A record that does not say when it was last written counts as written now.
    local expires = math.floor((tonumber(f[1]) or base.micros()) / 1000) + idle
    local sooner = not f.err and expires < (tonumber(f[2]) or math.huge)
    if sooner and redis.call("EXISTS", key) == 1 and not has_work(id) then
      if expires <= base.millis() then
        deleted = deleted + 1
        if write then declared.delete(id, declared.owner(id), "cleared") end
      else
        expiring = expiring + 1
        if write then expire(id, key, expires) end
      end
    end
  end
  return deleted .. " " .. expiring
end }
