#!lua
-- Store a step's result with the first item in hand. Repeating it is harmless.
-- ARGV: id, token, the step's number, its record, how many messages a retry must take again.
local base = require("lib/base")
local mailbox = require("mailboxes/mailbox")
local id, number = ARGV[1], tonumber(ARGV[3])
local held = require("turns/lease").fence(id, ARGV[2])

if not held.item then return end -- Its timer was set again, so there will be no retry.
local box = held.kind .. ":" .. id
local steps = math.max(mailbox.notes(box, held.item).steps or 0, number)
mailbox.note(box, held.item, { steps = steps, size = tonumber(ARGV[5]) })
redis.call("HSET", base.key("mailbox", box), "step" .. ARGV[3] .. ":" .. held.item, ARGV[4])
