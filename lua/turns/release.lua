#!lua flags=allow-oom
-- Give up a lease or places in the queue, storing nothing. Repeating it is harmless.
-- ARGV: id, whether others of their group (see turns/wait_queue) stay in the queue, then tickets.
local base = require("lib/base")
local lease = require("turns/lease")
local id, group_stays = ARGV[1], ARGV[2] == "1"
local held = lease.read(id)
local queue = redis.call("EXISTS", base.key("line", id)) == 1 and require("turns/wait_queue")
local mine = false

for i = 3, #ARGV do
  if queue then queue.leave(id, ARGV[i], group_stays) end
  mine = mine or (held and held.token == ARGV[i])
end
if mine then
  require("turns/holding").release(id, held)
elseif queue and not held then
  queue.wake(id)
end
