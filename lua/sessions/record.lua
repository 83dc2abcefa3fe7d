-- Sessions with their histories, as admin's scripts see them. See records/registry.
local base = require("lib/base")
local helpers = require("records/helpers")

local session = helpers.per_conversation({
  keys = { "session", "history" },
  strict = true,
  -- Appends leave earlier messages alone; whatever removes some starts a new epoch.
  stamp = helpers.field("session", "epoch"),
  largest = helpers.field("session", "largest"),
})

function session.count(id)
  local f = redis.pcall("HMGET", base.key("session", id), "token_expires")
  return { sessions = 1, tokens = (tonumber(f[1]) or 0) > base.millis() and 1 or 0 }
end

function session.entries(id, user)
  local f = redis.call("HMGET", base.key("session", id), "agent", "token", "token_expires")
  local found = { { base.key("agent", f[1]), id } }
  if user then found[2] = { base.key("user", user), id } end
  if f[2] and tonumber(f[3]) > base.millis() then
    found[#found + 1] = { base.key("token", f[2]) }
  end
  return found
end

function session.relist(id, _, expires)
  local sessions = require("sessions/session")
  local record = sessions.open(id, true)
  sessions.list(record)
  if record.token then redis.call("SET", base.key("token", record.token), id) end
  sessions.expire(record, expires)
end

function session.renew(id, token) redis.call("HSET", base.key("session", id), "epoch", token) end

function session.delete(id, _, reason) require("sessions/session").delete(id, reason) end

function session.torn(id)
  local key, length = base.key("session", id), redis.call("LLEN", base.key("history", id))
  local count = tonumber(redis.call("HGET", key, "count"))
  return count and count ~= length and function()
    local token = string.format("repair.%.0f", base.micros())
    redis.call("HDEL", key, "summary", "summary_count")
    redis.call("HSET", key, "count", length, "epoch", token, "revision", token)
  end
end

local token = {}

function token.stale(key, digest)
  local id = base.read("GET", key)
  return id and redis.pcall("HGET", base.key("session", id), "token") ~= digest
end

-- The owners' indexes need no check: their readers check each entry, and their writers prune them.
return { records = { session = session }, indexes = { token = token } }
