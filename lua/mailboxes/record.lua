-- Mail in all its stages, as admin's scripts see it. See records/registry.
-- A mailbox id is "<kind>:<conversation>".
local base = require("lib/base")
local helpers = require("records/helpers")
local split, kinds = helpers.split, nil

local function conversation_of(mailbox_id) return (select(2, split(mailbox_id))) end

-- The entries of a record that stands in `due` as "<what>:<conversation>", and that `user` and
-- `others` list.
local function due_entries(name, what, id, user, others)
  local kind, conversation = split(id)
  local entries = {
    { base.key("due", kind), what .. ":" .. conversation },
    { base.prefix .. "kinds", kind, set = true },
    helpers.owned(user, name .. ":" .. id),
  }
  for other in pairs(others) do entries[#entries + 1] = helpers.owned(other, name .. ":" .. id) end
  return entries
end

local function make_due(what, id)
  local kind, conversation = split(id)
  require("mailboxes/due").set(kind, what .. ":" .. conversation, base.micros())
end

-- The `of_conversation` of a record whose id is a mailbox's.
local function for_each_kind(conversation)
  kinds = kinds or base.read("SMEMBERS", base.prefix .. "kinds")
  local ids = {}
  for i = 1, #kinds do ids[i] = kinds[i] .. ":" .. conversation end
  return ids
end

-- The set of those who own messages in a mailbox that is not theirs.
local function senders(id)
  local users = {}
  for _, field in ipairs(redis.pcall("HKEYS", base.key("mailbox", id))) do
    if field:sub(1, 5) == "sent:" then users[field:sub(6)] = true end
  end
  return users
end

-- One that has no owner is the user's if its conversation's key names them.
local function owns(name, id, user)
  return (helpers.get(name, id, "user") or helpers.named_user(conversation_of(id))) == user
end

-- The names of a user's items: all, unless they only sent some of them.
local function items_of(id, user)
  local names, theirs = redis.pcall("ZRANGE", base.key("mail", id), 0, -1), {}
  if owns("mailbox", id, user) then return names end
  for _, name in ipairs(names) do
    if require("mailboxes/mailbox").notes(id, name).owner == user then
      theirs[#theirs + 1] = name
    end
  end
  return theirs
end

local mailbox = {
  keys = { "mailbox", "mail" }, conversation = conversation_of, of_conversation = for_each_kind,
}

function mailbox.delete(id, user, reason)
  local kind, conversation = split(id)
  if redis.pcall("HGET", base.key("lease", conversation), "kind") == kind then
    require("turns/lease").void(conversation, reason)
    redis.call("HDEL", base.key("lease", conversation), "item")
  end
  for sender in pairs(senders(id)) do require("lib/index").disown(sender, "mailbox", id) end
  redis.call("UNLINK", base.key("mail", id), base.key("mailbox", id))
  require("lib/index").disown(user, "mailbox", id)
  require("mailboxes/due").remove(kind, "mail:" .. conversation)
end

function mailbox.holds(id, user)
  return owns("mailbox", id, user) or helpers.get("mailbox", id, "sent:" .. user)
end

function mailbox.count(id, user)
  local counts = { messages = 0, timers = 0 }
  for _, name in ipairs(items_of(id, user)) do
    local what = name:sub(1, 6) == "timer:" and "timers" or "messages"
    counts[what] = counts[what] + 1
  end
  return counts
end

function mailbox.erase(id, user)
  if owns("mailbox", id, user) then return mailbox.delete(id, user, "erased") end
  local mailboxes, names = require("mailboxes/mailbox"), items_of(id, user)
  local kind, conversation = split(id)
  mailboxes.withdraw(kind, conversation, names, "erased")
  for _, name in ipairs(names) do mailboxes.drop(id, name) end
  redis.call("HDEL", base.key("mailbox", id), "sent:" .. user)
  mailboxes.schedule(kind, conversation)
end

-- An item never changes, and the copy keeps those that are in both keys.
function mailbox.stamp() return "" end

function mailbox.entries(id, user) return due_entries("mailbox", "mail", id, user, senders(id)) end

function mailbox.relist(id, user)
  helpers.add_entries(mailbox.entries(id, user))
  require("mailboxes/mailbox").schedule(split(id))
end

-- The order and the times went with `mail`. Its items are kept, and are all due at once.
function mailbox.torn(id)
  local key = base.key("mail", id)
  return redis.call("EXISTS", key) == 0 and function()
    for _, name in ipairs(redis.call("HKEYS", base.key("mailbox", id))) do
      if name:find("^message:") or name:find("^timer:") then
        redis.call("ZADD", key, base.micros(), name)
      end
    end
    require("mailboxes/mailbox").schedule(split(id))
  end
end

local function count_entries(id, user)
  local count = 0
  for _, entry in ipairs(base.read("LRANGE", base.key("outbox", id), 0, -1)) do
    local recipient, sender = require("mailboxes/outbox").users(entry)
    if recipient == user or sender == user then count = count + 1 end
  end
  return count
end

-- Python erases it: a relay may have read it, so a mailbox in another partition is told first.
local outbox = { keys = { "outbox", "senders" }, erase = false }

function outbox.holds(id, user) return count_entries(id, user) > 0 end

function outbox.count(id, user) return { messages = count_entries(id, user) } end

function outbox.owner(id)
  local head = redis.pcall("LINDEX", base.key("outbox", id), 0)
  return type(head) == "string" and require("mailboxes/outbox").users(head) or false
end

function outbox.entries(id, user) return due_entries("outbox", "outbox", id, user, {}) end

function outbox.relist(id)
  for _, entry in ipairs(redis.call("LRANGE", base.key("outbox", id), 0, -1)) do
    require("mailboxes/outbox").own(id, entry)
  end
  helpers.add_entries(outbox.entries(id))
  make_due("outbox", id)
end

function outbox.delete(id) require("mailboxes/outbox").delete(split(id)) end

-- Outboxes of several partitions may meet in one. A relay drops what it has delivered before.
function outbox.merge(id, staged)
  local key = base.key("outbox", id)
  for _ = 1, redis.call("LLEN", staged) do redis.call("LMOVE", staged, key, "LEFT", "RIGHT") end
  return true
end

local dead = { conversation = helpers.field("dead", "key") }

function dead.of_conversation(conversation, most)
  return base.read("ZRANGE", base.key("failed", conversation), "0", (most or 0) - 1)
end

function dead.entries(id, user)
  local conversation = redis.call("HGET", base.key("dead", id), "key")
  return {
    { base.prefix .. "dead", id },
    { base.key("failed", conversation), id },
    helpers.owned(helpers.get("dead", id, "owner") or user, "dead:" .. id),
    helpers.owned(user, "dead:" .. id),
  }
end

function dead.holds(id, user)
  local owner = helpers.get("dead", id, "user")
  return helpers.get("dead", id, "owner") == user or (owner or user) == user
end

function dead.relist(id) require("mailboxes/dead").list(id) end

function dead.delete(id)
  if not dead.conversation(id) then redis.call("UNLINK", base.key("dead", id)) end -- It is damaged.
  require("mailboxes/dead").remove(id)
end

local result = {}

function result.conversation(id) return conversation_of(conversation_of(id)) end

function result.holds(id, user)
  local owner = helpers.listing_user("result", id, result.conversation(id))
  return helpers.is_listed(user, "result:" .. id) or (owner or user) == user
end

-- Mail to a plain string leaves no entry, so a missing one is no fault.
function result.entries(id, user)
  local entry = helpers.owned(user, "result:" .. id)
  if entry then entry.optional = true end
  return { entry }
end

local schedule = { conversation = conversation_of, of_conversation = for_each_kind }

function schedule.holds(id, user)
  return owns("schedule", id, user) or require("mailboxes/schedules").owners(id)[user]
end

function schedule.count(id, user)
  local schedules = require("mailboxes/schedules")
  if not owns("schedule", id, user) then return { timers = #schedules.owners(id)[user] } end
  local readable = tonumber(redis.pcall("HLEN", base.key("schedule", id)))
  return { timers = readable and schedules.count(id) }
end

function schedule.erase(id, user)
  if owns("schedule", id, user) then return schedule.delete(id) end
  local schedules, kind, conversation = require("mailboxes/schedules"), split(id)
  for _, name in ipairs(schedules.owners(id)[user]) do schedules.set(kind, conversation, name) end
end

function schedule.entries(id, user)
  return due_entries("schedule", "schedule", id, user, require("mailboxes/schedules").owners(id))
end

function schedule.relist(id, user)
  helpers.add_entries(schedule.entries(id, user))
  make_due("schedule", id)
end

function schedule.delete(id) require("mailboxes/schedules").delete(id) end

local paused = helpers.per_conversation({})

function paused.delete(id, user)
  redis.call("UNLINK", base.key("paused", id))
  require("lib/index").disown(user, "paused", id)
  for _, each in ipairs(for_each_kind(id)) do require("mailboxes/mailbox").schedule(split(each)) end
end

local seen = {}

function seen.owner() return false end

function seen.stamp() return "" end

function seen.relist(id)
  local last = redis.call("ZRANGE", base.key("seen", id), -1, -1, "WITHSCORES")
  require("mailboxes/seen").add(id, last[1], tonumber(last[2]))
end

-- An id that either side has seen stays a duplicate.
function seen.merge(id, staged)
  local key = base.key("seen", id)
  local before = redis.call("ZCARD", key)
  local after = redis.call("ZUNIONSTORE", key, 2, key, staged, "AGGREGATE", "MAX")
  redis.call("UNLINK", staged)
  return after > before
end

local dead_letters, due = {}, {}

function dead_letters.target(id) return "dead:" .. id end

function due.target(member, kind)
  local what, conversation = split(member)
  return (what == "mail" and "mailbox" or what) .. ":" .. kind .. ":" .. conversation
end

function due.remove(_, member, kind) require("mailboxes/due").remove(kind, member) end

return {
  records = {
    mailbox = mailbox, outbox = outbox, dead = dead, result = result, seen = seen,
    schedule = schedule, paused = paused,
  },
  indexes = { dead = dead_letters, failed = dead_letters, due = due },
}
