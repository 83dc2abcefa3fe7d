#!lua flags=allow-oom
-- Delete all the data of a slot and keep its state.
local direct = require("lib/direct")

return direct.once(function() direct.write({}, require("lib/reshape").anew) end)
