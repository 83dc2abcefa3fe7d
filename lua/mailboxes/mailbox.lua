-- A conversation has a mailbox for each kind, whose id (`box`) is "<kind>:<conversation>". Its
-- items are named "message:<id>" or "timer:<name>". `mail:<box>` orders them by the moment, in
-- microseconds, from which each may run. `mailbox:<box>` maps each name to its JSON envelope, and
-- has
--   tries:<name>  retry:<name>  error:<name>   runs begun, the end of the backoff, the last error
--   reply:<name>    "<milliseconds to keep the result> <process that asks for it, if any>"
--   notes:<name>    JSON that most items do without: the `owner`, if not the mailbox's; the number
--                   of `steps`; the id under which it has a `stream` of events, and whether it has
--                   `emitted`; `full`, the room that it waits for; and redstore/workers/blame.py's
--   step<n>:<name>  the result of a step
--   sent:<user>     how many items a user owns who is not the mailbox's
--   last  user      the latest moment given out, and the owner
local base = require("lib/base")
local due = require("mailboxes/due")
local mailbox = {}

-- The name of the first item, the moment from which it may run, and its fields: retry, last, and
-- if `whole` also user, envelope, tries and notes. Nil if there is no item. A `hasty` caller is
-- not told of the backoff of an item that is due.
function mailbox.head(box, whole, hasty)
  local head = base.read("ZRANGE", base.key("mail", box), "0", "0", "WITHSCORES")
  local name, now = head[1], base.micros()
  if not name then return nil end
  local key, at = base.key("mailbox", box), tonumber(head[2])
  if hasty and at <= now then return name, now end
  local fields = whole
    and base.read("HMGET", key, "retry:" .. name, "last", "user", name, "tries:" .. name,
      "notes:" .. name)
    or base.read("HMGET", key, "retry:" .. name, "last")
  -- After the clock has stepped back, moments that were given out lie in the future.
  if at < 0 or (at > now and at <= (tonumber(fields[2]) or 0)) then at = now end
  return name, fields[1] and math.max(at, tonumber(fields[1]) or 0) or at, fields
end

-- Queue a conversation whose first item may run at `at`, or now and `first`. Returns whether a new
-- message is to restart its running handler. An `idle` one has no lease, and is not queued.
function mailbox.enqueue(kind, id, at, first, idle)
  local member, now = "mail:" .. id, base.micros()
  local lease = not idle
    and redis.call("HMGET", base.key("lease", id), "kind", "until", "token", "restart")
  if lease and lease[1] == kind then
    due.set(kind, member, lease[2] * 1000)
    return lease[4] == lease[3]
  end
  if first then return due.set(kind, member, now - 86400 * 1000000) end -- A day ahead of all.
  local queued = not idle and at <= now
    and tonumber(redis.call("ZSCORE", base.key("due", kind), member))
  if not queued or queued > now then due.set(kind, member, math.max(at, now)) end
end

-- Queue a conversation for the next moment that it can work, or delete its mailbox if it is empty.
-- `served` says that its handler has just ended, which sends it to the back of the queue, and is
-- "+" after a commit, when no backoff is likely. The claim would find one anyway.
function mailbox.schedule(kind, id, served)
  local box = kind .. ":" .. id
  local name, at = mailbox.head(box, false, served == "+")
  if name and served then return due.set(kind, "mail:" .. id, math.max(at, base.micros())) end
  if name then return mailbox.enqueue(kind, id, at) end
  local key = base.key("mailbox", box)
  local user = redis.call("HGET", key, "user")
  if user then require("lib/index").disown(user, "mailbox", box) end
  redis.call("DEL", key)
  due.remove(kind, "mail:" .. id)
end

-- Let the first item run as soon as it is due, whatever backoff or deferral it was in.
function mailbox.end_backoff(kind, id)
  local name = mailbox.head(kind .. ":" .. id)
  if not name then return end
  redis.call("HDEL", base.key("mailbox", kind .. ":" .. id), "retry:" .. name)
  mailbox.schedule(kind, id)
end

function mailbox.notes(box, name)
  return cjson.decode(redis.call("HGET", base.key("mailbox", box), "notes:" .. name) or "{}")
end

-- Change an item's notes. One that is set to false is removed.
function mailbox.note(box, name, changes)
  local key, field, notes = base.key("mailbox", box), "notes:" .. name, mailbox.notes(box, name)
  for note, value in pairs(changes) do notes[note] = value or nil end
  if not next(notes) then return redis.call("HDEL", key, field) end
  redis.call("HSET", key, field, cjson.encode(notes))
end

-- Note the items that a lease holds beside its `item`, which is the first of `names`.
function mailbox.put_in_hand(id, token, names)
  local more = token .. base.ABSENT .. table.concat(names, base.ABSENT, 2)
  redis.call("HSET", base.key("lease", id), "more", more)
end

-- The names of the items that a lease holds: all of them, or the first `most`.
function mailbox.in_hand(id, held, most)
  local names = { held.item or nil }
  local more = held.item and most ~= 1 and redis.call("HGET", base.key("lease", id), "more")
  local next_name = more and more:gmatch("[^" .. base.ABSENT .. "]+")
  -- A release without batches leaves `more` behind when it takes over, so it starts with the token.
  if more and next_name() == held.token then
    for name in next_name do
      if #names == most then break end
      names[#names + 1] = name
    end
  end
  return names
end

-- Delete an item. Returns its `reply`, its notes if it has any, and the mailbox's user.
function mailbox.drop(box, name)
  local key, reply, noted = base.key("mailbox", box), "reply:" .. name, "notes:" .. name
  local found = redis.call("HMGET", key, reply, noted, "user")
  redis.call("ZREM", base.key("mail", box), name)
  redis.call("HDEL", key, name, "tries:" .. name, "retry:" .. name, "error:" .. name, reply, noted)
  local notes = found[2] and cjson.decode(found[2])
  if notes then
    for n = 1, notes.steps or 0 do redis.call("HDEL", key, "step" .. n .. ":" .. name) end
    if notes.owner and redis.call("HINCRBY", key, "sent:" .. notes.owner, "-1") <= 0 then
      redis.call("HDEL", key, "sent:" .. notes.owner)
      if notes.owner ~= found[3] then require("lib/index").disown(notes.owner, "mailbox", box) end
    end
  end
  return found[1], notes, found[3]
end

-- Delete items, and tell whoever waits for them: "+<JSON>", "+" for no result, or "-<error>".
function mailbox.finish(kind, id, names, outcome)
  local box, streamed, owner = kind .. ":" .. id, nil, nil
  local has_events = redis.call("EXISTS", base.key("events", id)) == 1
  for i = 1, #names do
    local reply, notes, user = mailbox.drop(box, names[i])
    if reply then
      require("mailboxes/results").keep(box, names[i], reply, outcome, user, notes and notes.owner)
    end
    local message_id = notes and notes.stream
      or has_events and require("events/stream").message_id(names[i])
    if message_id then
      streamed, owner = streamed or {}, owner or user or notes and notes.owner
      streamed[#streamed + 1] = message_id
    end
  end
  if streamed then require("events/stream").finish(id, owner, streamed, outcome, kind) end
end

-- Before items are taken away: cancel the handler that has any of them.
function mailbox.withdraw(kind, id, names, reason)
  local lease, gone = require("turns/lease"), {}
  local held = lease.read(id)
  for _, name in ipairs(names) do gone[name] = true end
  for _, name in ipairs(held and held.kind == kind and mailbox.in_hand(id, held) or {}) do
    if gone[name] then return lease.void(id, reason) end
  end
end

-- If an item has emitted events in an attempt that is over, take them back.
function mailbox.restart(kind, id, user, name)
  local notes = mailbox.notes(kind .. ":" .. id, name)
  if not notes.emitted then return end
  require("events/stream").restart(id, user, notes.stream, kind)
  mailbox.note(kind .. ":" .. id, name, { emitted = false })
end

-- Note that the items in hand have emitted events. `joined` is their message ids.
function mailbox.mark_streamed(id, joined)
  local held = require("turns/lease").read(id)
  local message_id = joined:gmatch("[^" .. base.ABSENT .. "]+")
  for _, name in ipairs(mailbox.in_hand(id, held)) do
    local box, stream = held.kind .. ":" .. id, message_id()
    if stream then mailbox.note(box, name, { stream = stream, emitted = true }) end
  end
end

return mailbox
