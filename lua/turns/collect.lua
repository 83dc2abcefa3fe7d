#!lua
-- Have a handler's lease hold more messages. Repeating it is harmless.
-- ARGV: id, token, how many of those in hand it keeps, how many more it would take, then the names
-- that it takes. Returns the name and envelope of each ready message that follows.
local base = require("lib/base")
local mailbox = require("mailboxes/mailbox")
local id, token, wanted = ARGV[1], ARGV[2], tonumber(ARGV[4])
local held = require("turns/lease").fence(id, token)

if not held.item then return {} end
local names, taken = mailbox.in_hand(id, held, tonumber(ARGV[3])), {}
for i = 5, #ARGV do names[#names + 1] = ARGV[i] end
for _, name in ipairs(names) do taken[name] = true end
mailbox.put_in_hand(id, token, names)

local box, following = held.kind .. ":" .. id, {}
local key = base.key("mailbox", box)
local ready = math.max(base.micros(), tonumber(redis.call("HGET", key, "last")) or 0)
local order = redis.call("ZRANGE", base.key("mail", box), 0, ready,
  "BYSCORE", "LIMIT", 0, #names + wanted)
local owner = mailbox.notes(box, held.item).owner
for _, name in ipairs(order) do
  if not taken[name] then
    if mailbox.notes(box, name).owner ~= owner then break end -- What a turn sends has one owner.
    following[#following + 1] = { name, redis.call("HGET", key, name) or "" }
  end
end
return following
