-- Reads a list in pages, so that no reply blocks the server or a lane for long.
local base = require("lib/base")
local BYTES, STEP = 500000, 32
local page = {}

-- The items from index `from` up to, not including, `to`; fewer once they pass BYTES.
function page.read(key, from, to)
  local items, bytes = nil, 0
  while from < to and bytes < BYTES do
    local step = base.read("LRANGE", key, from, math.min(from + STEP, to) - 1)
    if #step == 0 then break end
    if not items and from + STEP >= to then return step end
    items = items or {}
    for i = 1, #step do
      items[#items + 1] = step[i]
      bytes = bytes + #step[i]
    end
    from = from + STEP
  end
  return items or {}
end

return page
