-- A field of `memory-entries`: a line of JSON, which Lua never decodes, then a line of state.
-- redstore/memory/storage/encoding.py reads the same state. "-" stands for none.
--   tier weight           the tier, and the importance in millionths
--   place                 the type's digit, then created_at (15) and arrival (8) in hexadecimal
--   digest                of the content; "-" marks an entry that upkeep derived
--   accesses used sessions session    what recall keeps: counts, the last time, the last session
--   episode belief        the ids of what was derived from this entry
--   cluster judged        fingerprints of what harmonisation last saw around it
--   verdict later         how a later entry contradicts it, and that entry's id ("" for none)
local PATTERN = "^(%l+) (%d+) (%x+) (%S+) (%d+) (%d+) (%d+) (%S+) "
  .. "(%S+) (%S+) (%S+) (%S+) (%S+) (.*)$"
local USE = "^%l+ %d+ %x+ %S+ ()(%d+) (%d+) (%d+) (%S+)()"
local entry = {}

-- Returns nil for a damaged record.
function entry.parse(id, raw)
  local cut = raw:find("\n", 1, true)
  if not cut then return nil end
  local it = { id = id, body = raw:sub(1, cut - 1) }
  it.tier, it.weight, it.place, it.digest, it.accesses, it.used, it.sessions, it.session,
  it.episode, it.belief, it.cluster, it.judged, it.verdict, it.later =
    raw:sub(cut + 1):match(PATTERN)
  return it.tier and it or nil
end

-- The four fields that recall keeps, between all that comes before and after. Nil if it is damaged.
function entry.split_use(raw)
  local cut = raw:find("\n", 1, true) or #raw
  local first, accesses, used, sessions, session, rest = raw:match(USE, cut + 1)
  if first then return raw:sub(1, first - 1), accesses, used, sessions, session, raw:sub(rest) end
end

-- `start` is the state up to `sessions`, with a place that still lacks the arrival.
function entry.new(id, body, start)
  return entry.parse(id, body .. "\n" .. start .. " - - - - - - ")
end

function entry.dump(it)
  return it.body .. "\n" .. table.concat({
    it.tier, it.weight, it.place, it.digest, it.accesses, it.used, it.sessions, it.session,
    it.episode, it.belief, it.cluster, it.judged, it.verdict, it.later,
  }, " ")
end

-- Its member of `memory-order` for the list of its tier.
function entry.ranked(it)
  return it.tier:sub(1, 1) .. it.weight .. it.place:sub(-8) .. it.id
end

-- How the members of `memory-order` begin for the entries that `later` contradicts.
function entry.links_to(later)
  return "l" .. #later .. ":" .. later
end

-- Its member of `memory-order` for the list by time of expiry, if it has one. That time is the last
-- key of its metadata.
function entry.expiring(it)
  local tail = it.body:sub(-64)
  local micros = tail:find("redstore:", 1, true)
    and tail:match('[{,]"redstore:expires":"(%d+)"}[^{}]*}$')
  return micros and "x" .. micros .. it.id
end

-- Enter it in a memory's order and digests. Returns whether it expires.
function entry.list(it, order, digests)
  redis.call("ZADD", order, "0", it.place .. it.id, "0", entry.ranked(it))
  if it.later ~= "" then redis.call("ZADD", order, "0", entry.links_to(it.later) .. it.id) end
  if it.digest ~= "-" then redis.call("HINCRBY", digests, it.digest, "1") end
  local expiring = entry.expiring(it)
  if expiring then
    redis.call("ZADD", order, "0", expiring)
    redis.call("HSET", digests, "expiring", "1") -- So one plain read can look for a digest.
  end
  return expiring
end

function entry.version(it)
  return redis.sha1hex(it.body)
end

return entry
