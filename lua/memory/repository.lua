-- Changes to one memory. Within `write`, a script first checks with `get` and `require_model`,
-- since it cannot refuse once it has written.
local base = require("lib/base")
local keys = require("memory/keys")
local entry = require("memory/entry")
local receipt = require("lib/receipt")
local SHORTEST_LOG = 256
local repository = {}
local links_to = entry.links_to
local head, arrivals
local changed, bytes, derived = {}, 0, 0

function repository.has_expired()
  return head[5] and require("memory/expiry").due()
end

function repository.require_model(embedder, dimensions)
  if head[1] and (head[2] ~= embedder or head[3] ~= dimensions) then
    local built = head[2] == "" and "embedder=None" or (head[2] .. " (" .. head[3] .. " wide)")
    base.refuse("CONFIGURATION", "this memory was built with " .. built
      .. ". Open it with that, or call reindex() to change its embedder.")
  end
end

function repository.get(id)
  local raw = redis.call("HGET", keys.entries, id)
  if not raw then return nil end
  return entry.parse(id, raw) or base.refuse("DAMAGED", keys.entries)
end

-- The record, if nobody has edited or forgotten it since it had this version.
function repository.unchanged(id, version)
  local it = repository.get(id)
  return it and entry.version(it) == version and it or nil
end

-- Like `get`, for use after the first write, when it is too late to refuse.
local function peek(id)
  local raw = redis.call("HGET", keys.entries, id)
  return raw and entry.parse(id, raw)
end

function repository.save(it)
  redis.call("HSET", keys.entries, it.id, entry.dump(it))
end

-- Point a record at the entry that contradicts it, or at none. The caller saves it.
function repository.link(it, verdict, later)
  if it.later ~= "" then redis.call("ZREM", keys.order, links_to(it.later) .. it.id) end
  it.verdict, it.later = verdict, later
  if later ~= "" then redis.call("ZADD", keys.order, 0, links_to(later) .. it.id) end
end

function repository.drop_derived(id)
  local it = id ~= "-" and peek(id)
  if it and it.digest == "-" then repository.remove(id) end
end

-- Record that the entry `later` contradicts an entry, unless that has a firmer verdict already.
function repository.judge(it, verdict, later)
  if it.verdict ~= "-" and not (it.verdict == "likely" and verdict == "superseded") then
    return false
  end
  repository.link(it, verdict, later)
  repository.drop_derived(it.belief)
  if verdict == "superseded" then
    repository.drop_derived(it.episode)
    it.episode = "-"
  end
  repository.save(it)
  return true
end

-- Undo all that rests on what a record says: what was derived from it, and its links.
local function detach(it)
  repository.drop_derived(it.episode)
  repository.drop_derived(it.belief)
  repository.link(it, "-", "")
  local start = links_to(it.id)
  local members = redis.call("ZRANGEBYLEX", keys.order, "(" .. start, "(" .. start .. "\255")
  for _, member in ipairs(members) do
    local earlier = peek(member:sub(#start + 1))
    if earlier then
      repository.link(earlier, "-", "")
      repository.save(earlier)
    end
  end
end

local function unlist(it)
  redis.call("ZREM", keys.order, it.place .. it.id, entry.ranked(it))
  local expiring = entry.expiring(it)
  if expiring then redis.call("ZREM", keys.order, expiring) end
  redis.call("HDEL", keys.next, it.id)
  bytes = bytes - #it.body
  if it.digest == "-" then
    derived = derived - 1
  elseif redis.call("HINCRBY", keys.digests, it.digest, -1) <= 0 then
    redis.call("HDEL", keys.digests, it.digest)
  end
end

function repository.remove(id)
  local it = peek(id)
  if not it then return end
  redis.call("HDEL", keys.entries, id)
  redis.call("HDEL", keys.rows, id)
  unlist(it)
  detach(it)
  changed[#changed + 1] = id
end

-- Add or replace an entry. A replacement keeps the order of arrival and the record of use.
function repository.put(it, row)
  local old = peek(it.id)
  if old then
    unlist(old)
    it.place = it.place .. old.place:sub(-8)
    it.accesses, it.used = old.accesses, old.used
    it.sessions, it.session = old.sessions, old.session
    if old.body == it.body then
      old.tier = it.tier
      it = old
    else
      detach(old)
    end
  else
    arrivals = arrivals + 1
    it.place = it.place .. string.format("%08x", arrivals)
  end
  repository.save(it)
  redis.call("HSET", keys.rows, it.id, it.place:sub(-8) .. row)
  if entry.list(it, keys.order, keys.digests) then redis.call("HSET", keys.head, "expiring", 1) end
  bytes = bytes + #it.body
  if it.digest == "-" then derived = derived + 1 end
  changed[#changed + 1] = it.id
end

-- Delete the whole memory. Redis frees large keys in the background.
function repository.wipe(user)
  for _, key in pairs(keys) do redis.call("UNLINK", key) end
  require("lib/index").disown(user, "memory", ARGV[1])
end

-- Give the memory a new revision, and tell other processes which entries it added or removed.
function repository.announce()
  local entries = redis.call("HLEN", keys.entries)
  if entries == 0 then return repository.wipe(redis.call("HGET", keys.head, "user")) end
  local fields = { "revision", receipt.token }
  for i, id in ipairs(changed) do fields[2 * i + 1], fields[2 * i + 2] = tostring(i), id end
  -- A reader that is further behind than this is quicker to load afresh.
  local keep = math.max(SHORTEST_LOG, math.floor(entries / 8))
  local position = redis.call("XADD", keys.log, "MAXLEN", "~", keep, "*", unpack(fields))
  redis.call("HSET", keys.head,
    "revision", receipt.token, "position", position, "arrivals", arrivals)
  if bytes ~= 0 then redis.call("HINCRBY", keys.head, "bytes", bytes) end
  if derived ~= 0 then redis.call("HINCRBY", keys.head, "derived", derived) end
end

-- Call `change` once, with whether the memory exists. Refuses one that has a key of the wrong type.
function repository.write(change)
  return receipt.once(function()
    head = base.read("HMGET", keys.head, "epoch", "embedder", "dimensions", "arrivals", "expiring")
    arrivals = tonumber(head[4]) or 0
    for _, key in ipairs({ keys.entries, keys.rows, keys.digests, keys.next }) do
      base.read("HLEN", key)
    end
    base.read("ZCARD", keys.order)
    base.read("XLEN", keys.log)
    local result = change(head[1])
    if changed[1] then repository.announce() end
    return result
  end)
end

return repository
