#!lua
-- Add the events of a lease's holder. See events/stream.
-- ARGV: id, token, user, the message id ("" for none), the data as a JSON array, its length, and
-- with an attempt's first write the ids of all messages in hand, joined.
local base = require("lib/base")
local receipt = require("lib/receipt")
local stream = require("events/stream")
local id, token, user, message, in_hand = ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[7]

return receipt.once(function()
  local kind = require("turns/lease").fence(id, token).kind
  -- Whichever script ends this attempt sees from these flags that it must tell the readers.
  if in_hand == "" then
    redis.call("HSET", base.key("lease", id), "streamed", user)
  elseif in_hand then
    require("mailboxes/mailbox").mark_streamed(id, in_hand)
    stream.add(id, user, "start", in_hand, "null", 1, kind)
  end
  stream.add(id, user, "data", message, ARGV[5], tonumber(ARGV[6]), kind)
end)
