#!lua flags=no-writes
-- Returns the server's time in microseconds. Unlike plain TIME, it follows the clock of memory://.
return string.format("%.0f", require("lib/base").micros())
