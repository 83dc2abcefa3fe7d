-- The keys of a record, which are its parts, whatever their types. A shape names them:
-- "<kind of key> <type> ...". A part's content is a flat list: a hash or a sorted set has pairs.
local base = require("lib/base")
local WHOLE, WHOLE_ORDER = 32, 11000
local ADD = { hash = "HSET", zset = "ZADD", list = "RPUSH" }
local parts = {}

function parts.parse(shape)
  local found = {}
  for name, type in shape:gmatch("(%S+) (%S+)") do found[#found + 1] = { name, type } end
  return found
end

local function scan(command, key, cursor)
  local page = base.read(command, key, cursor, "COUNT", 20)
  return page[2], page[1] ~= "0" and page[1]
end

-- Some of a key's content from `cursor` on, or all unless `paged`. Also returns the next cursor.
function parts.read(key, type, cursor, paged, largest)
  if type == "hash" then
    if paged and (cursor ~= "0" or base.read("HLEN", key) > WHOLE) then
      return scan("HSCAN", key, cursor)
    end
    return base.read("HGETALL", key)
  elseif type == "zset" then
    if paged and (cursor ~= "0" or base.read("ZCARD", key) > WHOLE_ORDER) then
      return scan("ZSCAN", key, cursor)
    end
    return base.read("ZRANGE", key, 0, -1, "WITHSCORES")
  elseif type == "list" then
    if not paged then return base.read("LRANGE", key, 0, -1) end
    local length = base.read("LLEN", key)
    local items = require("lib/page").read(key, tonumber(cursor), length, largest)
    return items, cursor + #items < length and tostring(cursor + #items)
  end
  return { base.read("GET", key) or nil }
end

-- Functions that give the key of each part: of a stored record, and of one on its way in.
function parts.stored(id)
  return function(part) return base.key(part, id) end
end

function parts.staged(name)
  return function(part) return base.key("staging", name .. part) end
end

-- Add content to a part. A sorted set's pairs come score first, as ZADD takes them.
function parts.write(kind, key_of, part, type, items)
  if type == "string" then return redis.call("SET", key_of(part), items[1]) end
  base.chunked(ADD[type], key_of(part), items)
  if kind.derive then kind.derive(key_of, part, items) end
end

-- The moment, in milliseconds, at which a key expires, or nil.
function parts.expiry(key)
  local left = redis.call("PTTL", key)
  if left < 0 then return nil end
  -- A running turn puts off its slot's expiry, which the field still holds.
  return tonumber(redis.pcall("HGET", key, "expires") or "") or base.millis() + left
end

return parts
