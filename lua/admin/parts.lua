-- The keys of a record, which are its parts, whatever their types. A shape names them:
-- "<name of key> <type> ...". A part's content is a flat list: a hash or sorted set has pairs, and
-- so has a stream: each entry's id, then its fields and values as one text of "<length>:<bytes>".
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

local function read_stream(key, cursor)
  local entries = base.read("XRANGE", key, cursor == "0" and "-" or cursor, "+", "COUNT", WHOLE)
  local items = {}
  for n, entry in ipairs(entries) do
    for i, text in ipairs(entry[2]) do entry[2][i] = #text .. ":" .. text end
    items[2 * n - 1], items[2 * n] = entry[1], table.concat(entry[2])
  end
  return items, #entries == WHOLE and "(" .. entries[WHOLE][1]
end

local function write_stream(key, items)
  for i = 1, #items, 2 do
    local fields, at = {}, 1
    while at <= #items[i + 1] do
      local length, start = items[i + 1]:match("^(%d+):()", at)
      fields[#fields + 1], at = items[i + 1]:sub(start, start + length - 1), start + length
    end
    redis.call("XADD", key, items[i], unpack(fields))
  end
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
    return base.read("ZRANGE", key, "0", "-1", "WITHSCORES")
  elseif type == "stream" then
    return read_stream(key, cursor)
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
function parts.write(declared, key_of, part, type, items)
  if type == "string" then return redis.call("SET", key_of(part), items[1]) end
  if type == "stream" then return write_stream(key_of(part), items) end
  base.chunked(ADD[type], key_of(part), items)
  if declared.derive then declared.derive(key_of, part, items) end
end

return parts
