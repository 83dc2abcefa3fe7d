#!lua
-- Set the state or some fields of a slot. Own arguments: changes.
local direct = require("lib/direct")

return direct.once(direct.write)
