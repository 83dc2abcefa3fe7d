-- A session is the hash `session:<id>` and the list `history:<id>` of its messages, as msgpack.
--   agent  user  user_type  metadata     `user_type` is "int" if the user's id was an integer
--   created  updated                     microseconds
--   count                                the length of the history, which shows if that was evicted
--   largest                              a size that no message is over, for lib/page
--   revision  epoch                      tokens: new at each write, and when messages are removed
--   listed                               its score in its owners' indexes
--   expires  token  token_expires  token_once    milliseconds; the resume token's digest
--   summary  summary_count               a summary, and how many leading messages it covers
local base = require("lib/base")
local PRUNE = 3
local LEAST_LARGEST = 16000 -- which has lib/page read 250 messages at once
local session = {}

-- The keys that list a session. An agent "<family>:<more>" lists it in `family:<family>` too.
local function indexes(agent, user)
  local keys, family = { base.key("agent", agent) }, agent:match("^([^:]*):")
  if user and user ~= "" then keys[#keys + 1] = base.key("user", user) end
  if family then keys[#keys + 1] = base.key("family", family) end
  return keys
end

local function belongs(id, index)
  local f = redis.pcall("HMGET", base.key("session", id), "agent", "user")
  for _, key in ipairs(f[1] and indexes(f[1], f[2]) or {}) do
    if key == index then return true end
  end
  return false
end

-- Read a session for a write; `agent` is false if there is none. With `rewrite`, a history that
-- does not match is dropped by the next `cut` instead of being refused.
function session.open(id, rewrite)
  local key, history = base.key("session", id), base.key("history", id)
  local f = base.read("HMGET", key,
    "agent", "user", "count", "revision", "epoch", "expires", "token", "token_expires", "largest",
    "listed")
  local count = f[1] and tonumber(f[3]) or 0
  if f[1] and not rewrite and base.read("LLEN", history) ~= count then
    base.refuse("DAMAGED", history)
  end
  return {
    id = id, key = key, history = history, agent = f[1], user = f[2], count = count,
    revision = f[4], epoch = f[5], expires = f[6], token = f[7], token_expires = tonumber(f[8]),
    largest = tonumber(f[9]), listed = f[1] and f[10],
  }
end

function session.unlist(record)
  for _, index in ipairs(indexes(record.agent, record.user)) do
    redis.call("ZREM", index, record.id)
  end
end

-- Enter a session in its owners' indexes. An entry can be stale: readers check the hash,
-- and each new entry prunes a few stale ones. By default it keeps the score that it had.
function session.list(record, score)
  record.made, record.listed = {}, score or record.listed or base.digits(base.micros())
  for _, index in ipairs(indexes(record.agent, record.user)) do
    for _, id in ipairs(redis.call("ZRANDMEMBER", index, PRUNE)) do
      if id ~= record.id and not belongs(id, index) then redis.call("ZREM", index, id) end
    end
    record.made[index] = redis.call("EXISTS", index) == 0
    redis.call("ZADD", index, record.listed, record.id)
  end
  redis.call("HSET", record.key, "listed", record.listed)
end

-- Create the session if there is none, and give it a user if it has none.
function session.adopt(record, agent, user, user_type)
  local new, named = not record.agent, user ~= "" and not record.user
  if new then
    record.agent = agent
    redis.call("UNLINK", record.key, record.history)
    redis.call("HSET", record.key, "agent", agent, "created", base.micros())
  end
  if named then
    record.user = user
    redis.call("HSET", record.key, "user", user, "user_type", user_type)
  end
  if new or named then session.list(record) end
end

-- Create the session, or set its owners and its `created`, which orders the lists if `dated`.
function session.assign(record, agent, user, user_type, created, dated)
  local another = redis.call("HGET", record.key, "created") ~= created
  if another or record.agent ~= agent or (record.user or "") ~= user then
    -- A token must not open what has become someone else's session.
    if another or (record.user or user) ~= user then session.drop_token(record) end
    if record.agent then session.unlist(record) end
    record.agent, record.user = agent, user
    session.list(record, another and (dated and created or base.micros()))
  end
  redis.call("HSET", record.key, "agent", agent, "created", created)
  if user == "" then
    redis.call("HDEL", record.key, "user", "user_type")
  else
    redis.call("HSET", record.key, "user", user, "user_type", user_type)
  end
end

-- Keep only the first `count` messages.
function session.cut(record, count, token)
  if count == 0 then
    redis.call("UNLINK", record.history)
  else
    redis.call("LTRIM", record.history, 0, count - 1)
  end
  if (tonumber(redis.call("HGET", record.key, "summary_count")) or 0) > count then
    redis.call("HDEL", record.key, "summary", "summary_count")
  end
  record.count, record.epoch = count, token
  redis.call("HSET", record.key, "epoch", token)
end

function session.drop_token(record)
  if not record.token then return end
  redis.call("DEL", base.key("token", record.token))
  redis.call("HDEL", record.key, "token", "token_expires", "token_once")
  record.token = false
end

-- Make all keys of a session expire together, at `expires`, or never if that is nil.
function session.expire(record, expires)
  require("lib/expiry").set(record.key, record.history, expires, record.expires)
  if record.token then
    local ends = math.min(record.token_expires, expires or math.huge)
    redis.call("PEXPIREAT", base.key("token", record.token), ends)
  end
  for _, index in ipairs(indexes(record.agent, record.user)) do
    if not expires then
      redis.call("PERSIST", index)
    elseif record.made and record.made[index] then
      redis.call("PEXPIREAT", index, expires)
    else
      redis.call("PEXPIREAT", index, expires, "GT")
    end
  end
end

-- End a write by adding messages[first..]. `ttl` is in milliseconds, 0 for none.
function session.append(record, messages, first, ttl, token)
  local known = record.count > 0 and record.largest or 0
  local largest = LEAST_LARGEST
  for i = first, #messages do
    if #messages[i] > largest then largest = #messages[i] end
  end
  if largest > known then redis.call("HSET", record.key, "largest", largest) end
  -- A turn has kept it past its expiry, but not its indexes.
  if record.expires and not record.made and tonumber(record.expires) <= base.millis() then
    session.list(record)
  end
  base.chunked("RPUSH", record.history, messages, first)
  record.count = record.count + math.max(#messages - first + 1, 0)
  redis.call("HSET", record.key, "count", base.digits(record.count), "revision", token,
    "updated", base.digits(base.micros()), "epoch", record.epoch or token)
  if ttl > 0 or record.expires or record.made then
    session.expire(record, ttl > 0 and base.millis() + ttl or nil)
  end
end

-- Store a summary of the first `count` messages, unless they are gone or one covers as many.
function session.summarize(record, count, last_id, text)
  if record.count < count then return false end
  if (tonumber(redis.call("HGET", record.key, "summary_count")) or 0) >= count then return false end
  -- A failover can lose messages, and others take their place, within one epoch.
  local last = redis.call("LINDEX", record.history, count - 1)
  if not last:find(last_id, 1, true) then return false end
  redis.call("HSET", record.key, "summary", text, "summary_count", count)
  return true
end

-- Delete a session, even a damaged one. Returns whether there was one.
function session.remove(id)
  local key = base.key("session", id)
  local f = redis.pcall("HMGET", key, "agent", "user", "token")
  if f[1] then session.unlist({ id = id, agent = f[1], user = f[2] }) end
  if f[3] then redis.call("DEL", base.key("token", f[3])) end
  redis.call("UNLINK", key, base.key("history", id))
  return f[1] and true or false
end

-- Like `remove`, and the turn that is running on the session will store nothing.
function session.delete(id, reason)
  require("turns/lease").void(id, reason or "cleared")
  return session.remove(id)
end

return session
