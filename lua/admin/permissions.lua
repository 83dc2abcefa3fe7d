#!lua flags=no-writes
-- Returns the commands that this connection's user may not run on this namespace.
-- ARGV: commands with sample arguments, where K stands for a key and C for a channel.
local base = require("lib/base")
local STAND_INS = { K = base.key("slot", "x"), C = base.prefix:match("^[^{]*") .. "hint:all" }
local denied = {}

for _, sample in ipairs(ARGV) do
  local words = {}
  for word in sample:gmatch("%S+") do words[#words + 1] = STAND_INS[word] or word end
  if not redis.acl_check_cmd(unpack(words)) then denied[#denied + 1] = sample end
end
return denied
