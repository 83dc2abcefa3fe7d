#!lua
-- For a reader: have the stream exist for a while yet, since only then does the end of a message
-- that emitted nothing become an event. The entry that it adds holds none. ARGV: id, user.
local left = redis.call("PTTL", require("lib/base").key("events", ARGV[1]))

if left < limits.EVENTS_KEPT_MILLIS / 4 then
  require("events/stream").add(ARGV[1], ARGV[2], "data", "", "[]", 1)
end
