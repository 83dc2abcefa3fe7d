#!lua
-- Replace all the data of a slot and keep its state. Own arguments: changes.
local direct = require("lib/direct")

return direct.once(function(fields)
  local changes = direct.wipe()
  for i = 1, #fields do changes[#changes + 1] = fields[i] end
  direct.write(changes)
end)
