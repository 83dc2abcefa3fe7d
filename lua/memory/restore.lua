#!lua
-- Take back the verdict on an entry, and keep it from getting another. ARGV: memory, id.
-- Returns 1 if it had one, else 0.
local shelf = require("memory/shelf")

return require("lib/receipt").once(function()
  shelf.open()
  local it = shelf.get(ARGV[2])
  if not it or it.later == "" then return 0 end
  shelf.link(it, "restored", "")
  shelf.save(it)
  return 1
end)
