-- Reads a conversation's wait queue, for admin/inspect.
local base = require("lib/base")
local inspect = {}

-- How many still wait.
function inspect.waiters(id)
  local count = 0
  for _, ticket in ipairs(base.read("ZRANGE", base.key("line", id), 0, -1)) do
    local deadline = base.read("HGET", base.key("waiting", id), ticket:match("^(.*)%.") or ticket)
    if (tonumber(deadline) or 0) > base.millis() then count = count + 1 end
  end
  return count
end

return inspect
