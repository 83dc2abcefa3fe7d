#!lua flags=allow-oom
-- Grant nothing of one allowance for a while. A longer block stays. Repeating it is harmless.
-- ARGV: id, rate, user, microseconds.
local base = require("lib/base")
local allowance = require("limiters/allowance")
local self = allowance.read(ARGV[1], ARGV[2])

self.blocked = math.max(self.blocked or 0, base.micros() + ARGV[4])
redis.call("HSET", self.hash, "blocked", base.digits(self.blocked))
allowance.save(self, ARGV[3])
