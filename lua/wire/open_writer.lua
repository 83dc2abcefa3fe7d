#!lua flags=allow-oom
-- Create the receipts of writer ARGV[1], kept for ARGV[2] milliseconds after each write.
-- No write creates them, so a write can tell when they have been evicted.
local key = require("lib/base").key("writer", ARGV[1])

redis.call("HSETNX", key, "floor", 1)
redis.call("HSET", key, "keep", ARGV[2])
redis.call("PEXPIRE", key, ARGV[2])
