#!lua flags=no-writes
-- Returns the id of the newest entry ("" for none), and a page of the entries that are young
-- enough. ARGV: id, then the milliseconds and the number of the first event wanted, if any is.
local base = require("lib/base")
local PAGE = 500
local last = base.read("HGET", base.key("events", ARGV[1]), "last")

if not last or not ARGV[2] then return { last or "", {} } end
local horizon = base.millis() - limits.EVENTS_KEPT_MILLIS
local from = tonumber(ARGV[2]) < horizon and base.digits(horizon)
from = from or ARGV[2] .. "-" .. ARGV[3]
return { last, base.read("XRANGE", base.key("stream", ARGV[1]), from, "+", "COUNT", PAGE) }
