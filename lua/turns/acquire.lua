#!lua
-- Take a conversation's lease, or a place in its wait queue. Asking again with the same ticket is
-- harmless.
-- ARGV: id, ticket, lease milliseconds, holder, user, "slot" or "state", the waiter's timeout in
-- milliseconds, the token that the caller's own process is renewing on it or "".
-- If others of the ticket's group (see turns/wait_queue) wait too: "1", then those not yet in the
-- queue.
-- Returns the slot's hash if granted; for "state", only { its state or ABSENT } unless the hash is
-- small. Else the text
-- "<1 if the ticket was new> <milliseconds left> <milliseconds held> <holder>".
local base = require("lib/base")
local id, ticket, millis, holder, user = ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4], ARGV[5]
local load, timeout, renewing, group_stays = ARGV[6], ARGV[7], ARGV[8], ARGV[9] == "1"
local key = base.key("lease", id)
local held

if group_stays or redis.call("EXISTS", key, base.key("line", id)) > 0 then
  held = require("turns/lease").read(id)
  if not held or held.token ~= ticket then
    local queue, now = require("turns/wait_queue"), base.millis()
    local new = queue.join(id, ticket, timeout, 10)
    local left = held and math.max(held.ends - now, 0) or 0
    -- A holder in the caller's process is alive, even if a blocked loop has made its renewal late.
    if held and held.token == renewing then left = millis end
    if left > 0 or queue.head(id, ticket) ~= ticket then
      local who = redis.call("HMGET", key, "since", "holder")
      return string.format("%d %d %d %s", new and 1 or 0, left, now - (who[1] or now), who[2] or "")
    end
    queue.leave(id, ticket, group_stays)
  end
end
local slot = require("turns/holding").grant(id, ticket, millis, holder, user, held)
if load == "slot" then return slot end
local SMALL_BYTES, FIELD_BYTES = 1024, 48 -- A field costs about as much as so many bytes.
local state, bytes = base.ABSENT, #slot / 2 * FIELD_BYTES
for i = 1, #slot, 2 do
  if slot[i] == "state" then state = slot[i + 1] end
  if bytes <= SMALL_BYTES then bytes = bytes + #slot[i + 1] end
end
return bytes <= SMALL_BYTES and slot or { state }
