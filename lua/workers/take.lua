#!lua
-- Hand a conversation's first items to a worker that waited for its lease. Repeating it is
-- harmless.
-- ARGV: id, token, kind, the batch as JSON or "".
-- Returns a job (see workers/taking); or nil, releasing the lease, if none is ready.
-- Without the lease it only offers the conversation to other workers.
local base = require("lib/base")
local mailbox = require("mailboxes/mailbox")
local paused = require("mailboxes/paused")
local taking = require("workers/taking")
local id, token, kind = ARGV[1], ARGV[2], ARGV[3]
local held = require("turns/lease").read(id)

if not held or held.token ~= token then
  mailbox.schedule(kind, id)
  return nil
end
local worker = {
  kind = kind, token = token, millis = held.ends - base.millis(),
  holder = redis.call("HGET", base.key("lease", id), "holder"),
  batch = ARGV[4] ~= "" and cjson.decode(ARGV[4]), reply = {}, jobs = 0, bytes = 0, receipt = "",
}
local stopped = held.void or paused.kind(kind) or paused.conversation(kind, id)
local taken = not (held.item or stopped) and taking.next(worker, id)
if held.item and not held.void then
  require("workers/recovery").again(worker, id, held)
elseif taken then
  taking.take(worker, id, taken, held)
  mailbox.schedule(kind, id)
else
  held.kind = kind
  require("turns/holding").release(id, held)
end
return worker.reply[1]
