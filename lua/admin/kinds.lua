-- What the scripts in this folder need to know of each kind of record. Its keys are in the table of
-- redstore/admin/kinds.py. Each kind has
--   owner(id)                its user, or false
--   entries(id, user)        the index entries that must lead to it, as { sorted set, member }
--   list(id, user, expires)  writes those entries
--   delete(id, user, reason) removes it with them, and voids a turn that may have read it
-- and may have
--   stamp(id)                if it can be read in pages: text that holds while those fit together
--   largest(id)              the size of its list's largest item, for lib/page
--   renew(id, token)         gives an imported copy an identity that no reader has cached
--   merge(id, staged)        in place of `delete`: joins an imported copy to the stored one, and
--                            returns whether that added anything
--   torn(id)                 if it has lost a part: a function that makes the rest usable again,
--                            or true if it has to be written anew, at the same `revision(id)`
--   count(id)                if a user can own it: how many things it holds, by name
local base = require("lib/base")
local index = require("lib/index")
local kinds = {}

local function field(kind, name)
  return function(id)
    local value = redis.pcall("HGET", base.key(kind, id), name)
    return type(value) == "string" and value ~= "" and value
  end
end

local function owned(user, member)
  return user and { base.key("owned", user), member } or nil
end

local function split(box)
  return box:match("^([^:]*):(.*)$")
end

-- The user in the text of a StateKey, if `id` reads as one.
local function named(id)
  local part = id:match("^[^:]*:([^:=]+)$") or id:match("^[^:]*:([^:=]+):")
  return part and part:gsub("%%(%x%x)", function(hex) return string.char(tonumber(hex, 16)) end)
end

local function is_listed(user, member)
  return user and redis.call("ZSCORE", base.key("owned", user), member)
end

kinds.slot = {
  count = function() return { slots = 1 } end,
  owner = field("slot", "user"),
  entries = function(id, user)
    return { { base.prefix .. "slots", id }, owned(user, "slot:" .. id) }
  end,
  list = function(id, user, expires) require("lib/slot").expire(id, user, expires) end,
  delete = function(id, user, reason)
    require("lib/lease").void(id, reason)
    require("lib/slot").delete(id, user)
  end,
}

kinds.session = {
  count = function(id)
    local f = redis.pcall("HMGET", base.key("session", id), "token_expires")
    return { sessions = 1, tokens = (tonumber(f[1]) or 0) > base.millis() and 1 or 0 }
  end,
  owner = field("session", "user"),
  -- Appends leave earlier messages alone; whatever removes some starts a new epoch.
  stamp = field("session", "epoch"),
  largest = field("session", "largest"),
  entries = function(id, user)
    local f = redis.call("HMGET", base.key("session", id), "agent", "token", "token_expires")
    local found = { { base.key("agent", f[1]), id } }
    if user then found[2] = { base.key("user", user), id } end
    if f[2] and tonumber(f[3]) > base.millis() then
      found[#found + 1] = { base.key("token", f[2]) }
    end
    return found
  end,
  list = function(id, _, expires)
    local session = require("lib/session")
    local record = session.open(id, true)
    session.list(record, redis.call("HGET", record.key, "listed"))
    if record.token then redis.call("SET", base.key("token", record.token), id) end
    session.expire(record, expires)
  end,
  renew = function(id, token) redis.call("HSET", base.key("session", id), "epoch", token) end,
  delete = function(id, _, reason) require("lib/session").delete(id, reason) end,
  torn = function(id)
    local key, length = base.key("session", id), redis.call("LLEN", base.key("history", id))
    local count = tonumber(redis.call("HGET", key, "count"))
    return count and count ~= length and function()
      local token = string.format("repair.%.0f", base.micros())
      redis.call("HDEL", key, "summary", "summary_count")
      redis.call("HSET", key, "count", length, "epoch", token, "revision", token)
    end
  end,
}

kinds.mailbox = {
  count = function(box)
    local counts = { messages = 0, timers = 0 }
    for _, name in ipairs(redis.pcall("ZRANGE", base.key("mail", box), 0, -1)) do
      local what = name:sub(1, 6) == "timer:" and "timers" or "messages"
      counts[what] = counts[what] + 1
    end
    return counts
  end,
  owner = field("mailbox", "user"),
  -- An item never changes, and the copy keeps those that are in both parts.
  stamp = function() return "" end,
  entries = function(box, user)
    local kind, id = split(box)
    return {
      { base.key("due", kind), "mail:" .. id },
      { base.prefix .. "kinds", kind, set = true },
      owned(user, "mailbox:" .. box),
    }
  end,
  list = function(box, user)
    local kind, id = split(box)
    index.own(user, "mailbox", box)
    redis.call("SADD", base.prefix .. "kinds", kind)
    require("lib/mailbox").schedule(kind, id)
  end,
  delete = function(box, user, reason)
    local kind, id = split(box)
    if redis.pcall("HGET", base.key("lease", id), "kind") == kind then
      require("lib/lease").void(id, reason)
      redis.call("HDEL", base.key("lease", id), "item")
    end
    redis.call("UNLINK", base.key("mail", box), base.key("mailbox", box))
    index.disown(user, "mailbox", box)
    require("lib/due").remove(kind, "mail:" .. id)
  end,
  -- The order and the times went with `mail`. Its items are kept, and are all due at once.
  torn = function(box)
    local key = base.key("mail", box)
    return redis.call("EXISTS", key) == 0 and function()
      for _, name in ipairs(redis.call("HKEYS", base.key("mailbox", box))) do
        if name:find("^message:") or name:find("^timer:") then
          redis.call("ZADD", key, base.micros(), name)
        end
      end
      require("lib/mailbox").schedule(split(box))
    end
  end,
}

kinds.outbox = {
  count = function(box) return { messages = base.read("LLEN", base.key("outbox", box)) } end,
  owner = function(box)
    local user = named(select(2, split(box)))
    local head = user and redis.pcall("LINDEX", base.key("outbox", box), 0)
    -- An entry starts with its name, delay, mode and user, as JSON.
    local owned_by = type(head) == "string" and head:match('^[^\n]-","%d+","%a+","(.)')
    return (owned_by and owned_by ~= '"' or is_listed(user, "outbox:" .. box)) and user
  end,
  entries = function(box, user)
    local kind, id = split(box)
    return {
      { base.key("due", kind), "outbox:" .. id },
      { base.prefix .. "kinds", kind, set = true },
      owned(user, "outbox:" .. box),
    }
  end,
  list = function(box, user)
    local kind, id = split(box)
    index.own(user, "outbox", box)
    redis.call("SADD", base.prefix .. "kinds", kind)
    require("lib/due").set(kind, "outbox:" .. id, base.micros())
  end,
  -- Outboxes of several partitions may meet in one. A relay drops what it has delivered before.
  merge = function(box, staged)
    local key = base.key("outbox", box)
    for _ = 1, redis.call("LLEN", staged) do redis.call("LMOVE", staged, key, "LEFT", "RIGHT") end
    return true
  end,
}

kinds.dead = {
  count = function() return { dead_letters = 1 } end,
  owner = field("dead", "user"),
  entries = function(letter, user)
    local id = redis.call("HGET", base.key("dead", letter), "key")
    return {
      { base.prefix .. "dead", letter },
      { base.key("failed", id), letter },
      owned(user, "dead:" .. letter),
    }
  end,
  list = function(letter, user)
    local f = redis.call("HMGET", base.key("dead", letter), "key", "at")
    redis.call("ZADD", base.prefix .. "dead", f[2], letter)
    redis.call("ZADD", base.key("failed", f[1]), f[2], letter)
    index.own(user, "dead", letter)
  end,
  delete = function(letter) require("lib/dead").remove(letter) end,
}

kinds.result = {
  count = function() return { results = 1 } end,
  -- Only the index knows its user. If that is gone, the actor's slot may.
  owner = function(id)
    local actor = id:match("^[^:]*:[^:]*:(.*)$") or ""
    local user = named(actor)
    return is_listed(user, "result:" .. id) and user or kinds.slot.owner(actor)
  end,
  -- Mail to a plain string leaves no entry, so a missing one is no fault.
  entries = function(id, user)
    return { user and { base.key("owned", user), "result:" .. id, optional = true } or nil }
  end,
  list = function(id, user, expires) index.own(user, "result", id, expires) end,
  delete = function(id, user)
    redis.call("UNLINK", base.key("result", id))
    index.disown(user, "result", id)
  end,
}

kinds.seen = {
  owner = function() return false end,
  stamp = function() return "" end,
  entries = function() return {} end,
  list = function(box)
    local key = base.key("seen", box)
    local last = redis.call("ZRANGE", key, -1, -1, "WITHSCORES")
    index.put(key, last[1], tonumber(last[2]))
  end,
  -- An id that either side has seen stays a duplicate.
  merge = function(box, staged)
    local key = base.key("seen", box)
    local before = redis.call("ZCARD", key)
    local after = redis.call("ZUNIONSTORE", key, 2, key, staged, "AGGREGATE", "MAX")
    redis.call("UNLINK", staged)
    return after > before
  end,
}

kinds.thread = {
  count = function() return { threads = 1 } end,
  owner = field("thread", "user"),
  stamp = function(id)
    local key = base.key("thread", id)
    return table.concat({
      base.read("HGET", key, "epoch") or "",
      redis.call("HLEN", key),
      base.read("ZCARD", base.key("checkpoints", id)),
    }, " ")
  end,
  entries = function(id, user)
    local listed = redis.call("EXISTS", base.key("checkpoints", id)) == 1
    return { owned(user, "thread:" .. id), owned(listed and user, "checkpoints:" .. id) }
  end,
  list = function(id, user, expires)
    index.own(user, "thread", id, expires)
    if redis.call("EXISTS", base.key("checkpoints", id)) == 1 then
      index.own(user, "checkpoints", id, expires)
    end
  end,
  renew = function(id, token)
    local key = base.key("thread", id)
    if redis.call("HEXISTS", key, "epoch") == 1 then redis.call("HSET", key, "epoch", token) end
  end,
  delete = function(id, _, reason)
    require("lib/lease").void(id, reason)
    require("checkpoints/thread").delete(id)
  end,
  torn = function(id)
    local key, list = base.key("thread", id), base.key("checkpoints", id)
    local lost = redis.call("HEXISTS", key, "epoch") == 1 and redis.call("EXISTS", list) == 0
    return lost and function()
      for _, name in ipairs(redis.call("HKEYS", key)) do
        if name:find("^checkpoint:") then redis.call("ZADD", list, 0, name:sub(12)) end
      end
      local expires = require("admin/parts").expiry(key)
      if expires then redis.call("PEXPIREAT", list, expires) end
    end
  end,
}

kinds.item = {
  count = function() return { items = 1 } end,
  owner = field("item", "user"),
  entries = function(id, user)
    local listed = redis.call("HGET", base.key("item", id), "listed")
    return { { base.prefix .. "items", listed }, owned(user, "item:" .. id) }
  end,
  list = function(id, user)
    local listed = redis.call("HGET", base.key("item", id), "listed")
    redis.call("ZADD", base.prefix .. "items", 0, listed)
    index.own(user, "item", id)
  end,
  delete = function(id) require("checkpoints/item").delete(id) end,
}

local MEMORY_KEYS = { "", "-entries", "-rows", "-order", "-digests", "-log", "-next" }

kinds.memory = {
  main = "memory-entries",
  count = function(id) return { memories = base.read("HLEN", base.key("memory-entries", id)) } end,
  owner = field("memory", "user"),
  -- Its log tells what else changed between pages: see admin/memory_changes.
  stamp = field("memory", "epoch"),
  revision = field("memory", "revision"),
  entries = function(id, user) return { owned(user, "memory:" .. id) } end,
  list = function(id, user) index.own(user, "memory", id) end,
  renew = function(id, token)
    local key = base.key("memory", id)
    local position = redis.call("XADD", base.key("memory-log", id), "*", "revision", token)
    redis.call("HDEL", key, "reindexing")
    redis.call("HSET", key, "epoch", token, "revision", token, "position", position)
  end,
  delete = function(id, user)
    for _, ending in ipairs(MEMORY_KEYS) do
      redis.call("UNLINK", base.key("memory" .. ending, id))
    end
    index.disown(user, "memory", id)
  end,
  torn = function(id)
    local entries = redis.call("HLEN", base.key("memory-entries", id))
    return redis.call("ZCARD", base.key("memory-order", id)) < 2 * entries
      or redis.call("EXISTS", base.key("memory-digests", id)) == 0
  end,
}

-- The key without which a record does not exist.
local function main(kind, id)
  return base.key(kinds[kind] and kinds[kind].main or kind, id)
end

return { of = kinds, named = named, main = main }
