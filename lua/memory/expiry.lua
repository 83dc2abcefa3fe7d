-- For scripts that must not see an expired entry. While ARGV[2] is "1", such a script answers
-- "expired" if there is one. Its caller then runs memory/expire, and calls again with "".
local base = require("lib/base")
local keys = require("memory/keys")
local expiry = {}

function expiry.due()
  if ARGV[2] ~= "1" then return false end
  local first = base.read("ZRANGEBYLEX", keys.order, "(x", "(y", "LIMIT", "0", "1")[1]
  return first and tonumber(first:sub(2, 19)) <= base.micros()
end

return expiry
