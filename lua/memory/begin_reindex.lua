#!lua
-- Start to collect rows for another embedder. ARGV: memory, and "" to end any earlier attempt, or
-- else the embedder that the memory must have, while no other attempt is making progress.
-- Returns the token of this attempt, or "" if the memory is empty or that condition fails.
local base = require("lib/base")
local keys = require("memory/keys")
local receipt = require("lib/receipt")
local STALLED_MILLIS = 60000

return require("memory/repository").write(function(exists)
  if not exists then return "" end
  local head = redis.call("HMGET", keys.head, "embedder", "reindexing", "reindexed")
  local busy = head[2] and base.millis() - (tonumber(head[3]) or 0) < STALLED_MILLIS
  if ARGV[2] ~= "" and (head[1] ~= ARGV[2] or busy) then return "" end
  redis.call("UNLINK", keys.next)
  redis.call("HSET", keys.head, "reindexing", receipt.token, "reindexed", base.millis())
  return receipt.token
end)
