-- A write to a slot from outside a turn. ARGV: id, user, ttl, fence, then the script's own.
-- `fence` is the token of the lock that the caller must still hold, or "".
local base = require("lib/base")
local receipt = require("lib/receipt")
local slot = require("slots/slot")
local id, user, ttl, fence = ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4]
local direct = { id = id, key = base.key("slot", id) }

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

-- `plan` stands in for slot.plan.
function direct.write(changes, plan)
  slot.apply((plan or slot.plan)(id, changes), user, ttl, receipt.token)
end

return direct
