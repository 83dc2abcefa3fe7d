-- The section of a commit (see turns/sections) that acknowledges the messages in hand.
-- Arguments: how many of them the handler was given, and what it returned.
local mailbox = require("mailboxes/mailbox")
local ack = {}

function ack.check(_, args)
  return args
end

function ack.apply(commit, args)
  local names = mailbox.in_hand(commit.id, commit.held, tonumber(args[1]))
  mailbox.finish(commit.held.kind, commit.id, names, "+" .. args[2])
end

return ack
