#!lua flags=allow-oom
-- Delete entries and all that was derived from them.
-- ARGV: memory, the flag of memory/expiry, the digit of the type that they must have or "", then
-- for each its id and a guard: "" or the version and the count of accesses that it must still have.
-- Returns "1" or "0" for each, joined.
local entry = require("memory/entry")
local repository = require("memory/repository")
local wanted_type = ARGV[3]

return repository.write(function()
  if repository.has_expired() then return "expired" end
  local doomed, outcome = {}, {}
  for i = 4, #ARGV, 2 do
    local it, guard = repository.get(ARGV[i]), ARGV[i + 1]
    local fits = it and (wanted_type == "" or it.place:sub(1, 1) == wanted_type)
      and (guard == "" or guard == entry.version(it) .. it.accesses)
    if fits then doomed[#doomed + 1] = it.id end
    outcome[#outcome + 1] = fits and "1" or "0"
  end
  for _, id in ipairs(doomed) do repository.remove(id) end
  return table.concat(outcome)
end)
