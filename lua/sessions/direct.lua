-- A write to the session ARGV[1] that is no part of a commit. The script's last argument is the
-- token of the lock that the caller must still hold, or ""; it is taken off ARGV.
local receipt = require("lib/receipt")
local fence = table.remove(ARGV)
local direct = { token = receipt.token }

-- Call `write` once, and only if the fence holds.
function direct.once(write)
  return receipt.once(function()
    if fence ~= "" then require("turns/lease").fence(ARGV[1], fence) end
    return write()
  end)
end

return direct
