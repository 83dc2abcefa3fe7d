-- Long-term memories, as admin's scripts see them. See records/registry.
local base = require("lib/base")
local helpers = require("records/helpers")

local memory = {
  keys = {
    "memory", "memory-entries", "memory-rows",
    "memory-order", "memory-digests", "memory-log", "memory-next",
  },
  main = "memory-entries",
  -- Its log tells what else changed between pages: see memory/changes.
  stamp = helpers.field("memory", "epoch"),
  revision = helpers.field("memory", "revision"),
  derived = { "memory-order", "memory-digests" },
}

function memory.count(id)
  return { memories = tonumber(redis.pcall("HLEN", base.key("memory-entries", id))) }
end

function memory.renew(id, token)
  local key = base.key("memory", id)
  local position = redis.call("XADD", base.key("memory-log", id), "*", "revision", token)
  redis.call("HDEL", key, "reindexing")
  redis.call("HSET", key, "epoch", token, "revision", token, "position", position)
end

function memory.derive(key_of, name, items)
  if name ~= "memory-entries" then return end
  local entry = require("memory/entry")
  local order, digests = key_of("memory-order"), key_of("memory-digests")
  for i = 1, #items, 2 do entry.list(entry.parse(items[i], items[i + 1]), order, digests) end
end

-- A key of the wrong type falls short too.
function memory.lacks(key_of)
  local entries = redis.call("HLEN", key_of("memory-entries"))
  return (tonumber(redis.pcall("ZCARD", key_of("memory-order"))) or 0) < 2 * entries
    or (tonumber(redis.pcall("HLEN", key_of("memory-digests"))) or 0) == 0
    or not tonumber(redis.pcall("XLEN", key_of("memory-log")))
end

function memory.torn(id) return memory.lacks(function(name) return base.key(name, id) end) end

return { records = { memory = memory } }
