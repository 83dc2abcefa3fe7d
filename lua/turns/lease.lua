-- A lease is a hash: `token`, `until` and `since` in milliseconds, and `holder`. It may also have
--   void    why its commit must be refused
--   kind    the mailbox whose `item`, and perhaps `more`, it is handling (see mailboxes/mailbox)
--   restart its token, if a new message is to cancel the handler
--   full    the room that its commit lacked in a mailbox
--   streamed  the owner of its events, if it has emitted any outside a handler
--   pinned  if the expiry of the slot or the session was put off for it
--   user    if it is listed under a user, because no slot is
-- A token starts with the id of its process, which is the audience for notifications to it.
local base = require("lib/base")
local lease = {}

-- The lease of a conversation, or nil.
function lease.read(id)
  local key = base.key("lease", id)
  local f = base.read("HMGET", key,
    "token", "until", "void", "kind", "item", "pinned", "user", "streamed")
  if not f[1] then return nil end
  return {
    token = f[1], ends = tonumber(f[2]) or 0, void = f[3], kind = f[4], item = f[5],
    pinned = f[6], user = f[7], streamed = f[8],
  }
end

-- Refuse a write by a holder that was replaced, or whose turn was cancelled. Returns the lease.
function lease.fence(id, token)
  local held = lease.read(id)
  if not held or held.token ~= token then base.refuse("LOST") end
  if held.void and held.void ~= "cleared" then base.refuse("VOID", held.void) end
  return held
end

-- Make the running turn, if any, fail at its commit. Deleting the lease would let another start.
-- Any reason but "cleared" also cancels a handler.
function lease.void(id, reason)
  local key = base.key("lease", id)
  local token = redis.pcall("HGET", key, "token")
  if type(token) ~= "string" then return end
  -- These two must not hide a graver reason.
  local gentle = reason == "cleared" or reason == "restarted"
  redis.call(gentle and "HSETNX" or "HSET", key, "void", reason)
  if reason ~= "cleared" then
    base.notify(token:match("^%x*"), "lease " .. id)
  end
end

return lease
