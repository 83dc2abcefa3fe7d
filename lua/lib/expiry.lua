-- The expiry of a record that is a hash and one more key. The hash's field `expires` repeats it, so
-- that a write learns of it from the read that it makes anyway.
local expiry = {}

-- Make both keys expire at `expires`, or never if that is nil. `was` is the field as it was read.
function expiry.set(hash, other, expires, was)
  if expires then
    redis.call("HSET", hash, "expires", expires)
    redis.call("PEXPIREAT", hash, expires)
    redis.call("PEXPIREAT", other, expires)
  elseif was then
    redis.call("HDEL", hash, "expires")
    redis.call("PERSIST", hash)
    redis.call("PERSIST", other)
  end
end

return expiry
