-- A conversation's events, which are numbered from 1 without holes, so a reader can tell a gap.
--   stream:<id>  entries with a type `t`, the message id `m`, JSON data `d`, a count `n` of events,
--                the kind `k` of the mailbox and the user `u`. An entry's id is "<milliseconds>-
--                <number of its last event>". The `d` of "data" is an array with an item for each
--                event; other types have an event for each id in `m`, which joins them with
--                base.ABSENT. "start" opens an attempt
--   events:<id>  `last`, the newest entry's id; `oldest`, the time of the oldest; `bytes`; and
--                `user`, which is "" unless all entries have had the same
--   streams      the ids, scored with their expiry. Readers find recent writes in it, in case
--                they missed a notification
local base = require("lib/base")
local helpers = require("records/helpers")
local index = require("lib/index")
local ENTRY_OVERHEAD, TRIM_STEP = 48, 100
-- Trimming goes somewhat further than it must, so that most writes need none.
local TRIM_TO = 7 / 8
-- Where an entry's values stand among its fields.
local TYPE, MESSAGE, DATA, USER = 2, 4, 6, 12
-- The keys get a second more than they need, so that they are renewed only once in each second.
local stream = { LIFETIME = limits.EVENTS_KEPT_MILLIS + 1000 }

local function size(message, data)
  return #message + #data + ENTRY_OVERHEAD
end

-- The first entry to keep, and the bytes from it on. Without one, the bytes are 0.
local function first_kept(key, bytes, room, now)
  local from = "-"
  while true do
    local entries = redis.call("XRANGE", key, from, "+", "COUNT", TRIM_STEP)
    if #entries == 0 then return nil, 0 end
    for _, entry in ipairs(entries) do
      local fresh = tonumber(entry[1]:match("^%d+")) > now - limits.EVENTS_KEPT_MILLIS
      if fresh and bytes <= room then return entry[1], bytes end
      bytes, from = bytes - size(entry[2][MESSAGE], entry[2][DATA]), "(" .. entry[1]
    end
  end
end

-- List a stream as a user's who is not its only one. The others' writes renew it without them, and
-- the last write that spares their entry keeps it for another lifetime.
function stream.share(id, user, expires)
  index.own(user, "events", id, expires and expires + stream.LIFETIME)
end

-- Add an entry. This never refuses: events that are damaged or half evicted make way for new ones.
function stream.add(id, user, event_type, message, data, count, kind)
  local hash, key, now = base.key("events", id), base.key("stream", id), base.millis()
  if not user or user == "" then user = helpers.field("session", "user")(id) or "" end
  local found = redis.pcall("HMGET", hash, "last", "oldest", "bytes", "user")
  local previous, number = (found[1] or ""):match("^(%d+)%-(%d+)$")
  local oldest, bytes = tonumber(found[2]), tonumber(found[3])
  if not (previous and oldest and bytes and (tonumber(redis.pcall("XLEN", key)) or 0) > 0) then
    redis.call("UNLINK", hash, key)
    previous, number, oldest, bytes, found[4] = 0, 0, now, 0, user
  end
  local millis, added = math.max(now, tonumber(previous)), size(message, data)
  local last = base.digits(millis) .. "-" .. base.digits(number + count)
  local keep = "0"
  if bytes + added > limits.EVENTS_KEPT_BYTES or oldest < now - limits.EVENTS_KEPT_MILLIS then
    keep, bytes = first_kept(key, bytes, limits.EVENTS_KEPT_BYTES * TRIM_TO - added, now)
    keep = keep or last
    oldest = keep:match("^%d+")
  end
  redis.call("XADD", key, "MINID", keep, last,
    "t", event_type, "m", message, "d", data, "n", count, "k", kind or "", "u", user)
  redis.call("HSET", hash, "last", last, "oldest", oldest, "bytes", bytes + added,
    "user", user == found[4] and user or "")

  local expires = now + stream.LIFETIME
  if math.floor(previous / 1000) == math.floor(now / 1000) and user == found[4] then
    redis.call("ZADD", base.prefix .. "streams", expires, id)
  else
    redis.call("PEXPIREAT", hash, expires)
    redis.call("PEXPIREAT", key, expires)
    index.put(base.prefix .. "streams", id, expires)
    if user == found[4] then
      index.own(user, "events", id, expires)
    else
      stream.share(id, user, expires)
      stream.share(id, found[4], expires)
    end
  end
  local digest = redis.sha1hex(id)
  base.notify("events:" .. digest, "events " .. digest)
end

-- The set of the users who have entries.
function stream.users(id)
  local users = {}
  for _, entry in ipairs(base.read("XRANGE", base.key("stream", id), "-", "+")) do
    users[entry[2][USER] or ""] = true
  end
  return users
end

-- Blank one user's entries. They keep their numbers, so that other readers see no gap.
function stream.erase(id, user)
  local hash, key, bytes = base.key("events", id), base.key("stream", id), 0
  local entries, left = base.read("XRANGE", key, "-", "+"), redis.call("PTTL", hash)
  redis.call("UNLINK", key)
  for _, entry in ipairs(entries) do
    local fields = entry[2]
    if fields[USER] == user then
      fields[TYPE], fields[MESSAGE], fields[DATA], fields[USER] = "start", "", "null", ""
    end
    bytes = bytes + size(fields[MESSAGE], fields[DATA])
    redis.call("XADD", key, entry[1], unpack(fields))
  end
  redis.call("HSET", hash, "bytes", bytes)
  redis.call("PEXPIRE", key, left)
end

-- The id in the name of a mailbox's item, or nil for a timer.
function stream.message_id(name)
  local escaped = name:match("^message:(.*)")
  return escaped and helpers.unescape(escaped)
end

-- Tell readers to drop what a message has emitted so far.
function stream.restart(id, user, message_id, kind)
  stream.add(id, user, "restart", message_id, "null", 1, kind)
end

-- Tell readers how messages ended: "+<JSON>", "+" for no result, or "-<error>". The id "" stands
-- for a turn that has no message.
function stream.finish(id, user, message_ids, outcome, kind)
  local event_type, data = "done", outcome == "+" and "null" or outcome:sub(2)
  if outcome:sub(1, 1) == "-" then
    event_type = "failed"
    data = '"' .. data:gsub('[%z\1-\31"\\]', function(char)
      return string.format("\\u%04x", char:byte())
    end) .. '"'
  end
  local joined = table.concat(message_ids, base.ABSENT)
  stream.add(id, user, event_type, joined, data, #message_ids, kind)
end

return stream
