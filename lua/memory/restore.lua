#!lua
-- Take back the verdict on an entry, and keep it from getting another. ARGV: memory, id.
-- Returns 1 if it had one, else 0.
local repository = require("memory/repository")

return repository.write(function()
  local it = repository.get(ARGV[2])
  if not it or it.later == "" then return 0 end
  repository.link(it, "restored", "")
  repository.save(it)
  return 1
end)
