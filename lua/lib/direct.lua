-- A write to a slot from outside a turn. ARGV: id, user, ttl, fence, then the script's own.
-- `fence` is the token of the lock that the caller must still hold, or "".
local base = require("lib/base")
local receipt = require("lib/receipt")
local slot = require("lib/slot")
local id, user, ttl, fence = ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4]
local direct = { id = id, key = base.key("slot", id), once = false, write = false, wipe = false }

-- Call `write` with the script's own arguments, once, and only if the fence holds.
function direct.once(write)
  return receipt.once(function()
    if fence ~= "" then
      local lease = base.read("HMGET", base.key("lease", id), "token", "void")
      if lease[1] ~= fence then base.refuse("LOST") end
      if lease[2] == "erased" then base.refuse("VOID", "erased") end
    end
    return write(base.slice(5, #ARGV))
  end)
end

function direct.write(changes)
  slot.apply(slot.plan(id, changes), user, ttl, receipt.token)
end

-- The changes that delete every data field.
function direct.wipe()
  local changes = {}
  for _, field in ipairs(base.read("HKEYS", direct.key)) do
    if field:sub(1, 5) == "data:" then
      changes[#changes + 1] = field
      changes[#changes + 1] = base.ABSENT
    end
  end
  return changes
end

return direct
