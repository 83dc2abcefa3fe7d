#!lua
-- Replace all the data of a slot and keep its state. Own arguments: changes.
local direct = require("lib/direct")

return direct.once(function(changes) direct.write(changes, require("lib/reshape").anew) end)
