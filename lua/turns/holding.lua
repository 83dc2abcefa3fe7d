-- Grants, renews and releases leases (see turns/lease).
local base = require("lib/base")
local holding = {}

-- If the session is to expire before `horizon`, move that to `moment`, or back to its own time.
local function move_expiry(id, horizon, moment)
  local key = base.key("session", id)
  local expires = tonumber(redis.pcall("HGET", key, "expires"))
  if not expires or expires >= horizon then return false end
  redis.call("PEXPIREAT", key, moment or expires)
  redis.call("PEXPIREAT", base.key("history", id), moment or expires)
  return true
end

-- Keep the lease's key, and what hangs on it. Passing `until` only permits a takeover, so they
-- outlive it by ten minutes.
local function extend(id, millis, user, slot_user, slot_expires)
  local horizon = base.millis() + millis + 600000
  redis.call("PEXPIREAT", base.key("lease", id), base.digits(horizon))
  if user then require("lib/index").own(user, "lease", id, horizon) end
  if move_expiry(id, horizon, horizon) then
    redis.call("HSET", base.key("lease", id), "pinned", 1)
  end
  slot_expires = slot_expires and tonumber(slot_expires)
  if slot_expires and slot_expires < horizon then
    require("slots/slot").expire(id, slot_user, slot_expires)
  end
end

function holding.renew(id, held, millis)
  local slot = base.read("HMGET", base.key("slot", id), "user", "expires")
  redis.call("HSET", base.key("lease", id), "until", base.millis() + millis)
  extend(id, millis, held.user, slot[1], slot[2])
  if held.kind then require("mailboxes/mailbox").schedule(held.kind, id) end
end

-- Tell the readers of a plain turn's events how it ended. A handler's mailbox does that for it.
local function end_stream(id, held, outcome)
  if held.streamed and held.void ~= "erased" then
    outcome = outcome or "-the turn did not commit"
    require("events/stream").finish(id, held.streamed, { "" }, outcome)
  end
end

-- Give the lease to `token`, in place of `previous` if there is one, with any more fields.
-- Returns the slot's hash.
function holding.grant(id, token, millis, holder, user, previous, ...)
  local key, now = base.key("lease", id), base.millis()
  local slot = base.read("HGETALL", base.key("slot", id))
  local owner, expires
  for i = 1, #slot, 2 do
    if slot[i] == "user" then owner = slot[i + 1] end
    if slot[i] == "expires" then expires = slot[i + 1] end
  end
  if previous and previous.token ~= token then
    end_stream(id, previous)
    redis.call("HDEL", key, "void", "kind", "item", "more", "full", "streamed")
  end
  redis.call("HSET", key, "token", token, "until", base.digits(now + millis),
    "since", base.digits(now), "holder", holder, ...)
  -- Erasing a user has to find a first turn too, before it has stored anything.
  local listed = not owner and user ~= "" and user
  if listed then redis.call("HSET", key, "user", user) end
  extend(id, millis, listed, owner, expires)
  return slot
end

-- End a lease, put its mailbox back in the queue and wake the next waiter. A commit has an
-- `outcome`.
function holding.release(id, held, outcome)
  end_stream(id, held, outcome)
  redis.call("DEL", base.key("lease", id))
  if held.user then require("lib/index").disown(held.user, "lease", id) end
  if held.pinned then
    move_expiry(id, math.huge)
    local slot = redis.call("HMGET", base.key("slot", id), "user", "expires")
    if slot[2] then require("slots/slot").expire(id, slot[1], tonumber(slot[2])) end
  end
  if held.kind then require("mailboxes/mailbox").schedule(held.kind, id, outcome or true) end
  if redis.call("EXISTS", base.key("line", id)) == 1 then require("turns/wait_queue").wake(id) end
end

return holding
