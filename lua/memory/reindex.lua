#!lua
-- Collect new rows, and switch to them as soon as every entry has one. A write to an entry drops
-- the row that was collected for it.
-- ARGV: memory, the attempt's token, embedder, dimensions, then id, version and row of each entry.
-- Returns the number of entries once it has switched, or -1.
local base = require("lib/base")
local keys = require("memory/keys")
local repository = require("memory/repository")
local receipt = require("lib/receipt")
local attempt, embedder, dimensions = unpack(ARGV, 2, 4)

return repository.write(function(exists)
  if not exists then return 0 end
  if redis.call("HGET", keys.head, "reindexing") ~= attempt then
    base.refuse("CONFLICT", "the memory, which another process has cleared or is reindexing,")
  end
  local rows = {}
  for i = 5, #ARGV, 3 do
    local it = repository.unchanged(ARGV[i], ARGV[i + 1])
    if it then
      rows[#rows + 1] = it.id
      rows[#rows + 1] = it.place:sub(-8) .. ARGV[i + 2]
    end
  end

  base.chunked("HSET", keys.next, rows)
  redis.call("HSET", keys.head, "reindexed", base.millis())
  local entries = redis.call("HLEN", keys.entries)
  if redis.call("HLEN", keys.next) < entries then return -1 end
  redis.call("UNLINK", keys.rows, keys.log)
  redis.call("RENAME", keys.next, keys.rows)
  redis.call("HDEL", keys.head, "reindexing", "reindexed", "fallback")
  redis.call("HSET", keys.head,
    "epoch", receipt.token, "embedder", embedder, "dimensions", dimensions)
  repository.announce()
  return entries
end)
