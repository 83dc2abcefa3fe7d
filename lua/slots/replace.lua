#!lua
-- Replace all the data of a slot and keep its state. Own arguments: changes, `order` last, or one
-- JSON array of them.
local direct = require("slots/direct")

return direct.once(function(changes)
  direct.write(#changes == 1 and cjson.decode(changes[1]) or changes, require("slots/reshape").anew)
end)
