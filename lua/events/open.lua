#!lua
-- For a reader: have the stream exist for a while yet, since only then does the end of a message
-- that emitted nothing become an event. The entry that it adds holds none.
-- ARGV: id, user, and "create", or "renew" to leave a missing stream alone.
local left = redis.call("PTTL", require("lib/base").key("events", ARGV[1]))

if left < limits.EVENTS_KEPT_MILLIS / 4 and (left > 0 or ARGV[3] == "create") then
  require("events/stream").add(ARGV[1], ARGV[2], "data", "", "[]", 1)
end
