#!lua
-- Store several turns' commits. See `store_each` in turns/sections.
local receipt = require("lib/receipt")

return receipt.once(function() return require("turns/sections").store_each(1, receipt.token) end)
