#!lua
-- Note that the item in hand is about to run alone in its process. Repeating it is harmless.
-- ARGV: id, token, the number of this trial.
local mailbox = require("mailboxes/mailbox")
local id = ARGV[1]
local held = require("turns/lease").fence(id, ARGV[2])

if held.item then
  mailbox.note(held.kind .. ":" .. id, held.item, { trials = tonumber(ARGV[3]) })
end
