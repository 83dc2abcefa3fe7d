#!lua
-- Record which earlier entries a later one contradicts, unless either has changed.
-- ARGV: memory, the later entry's id and version, a fingerprint of what a model judged or "", then
-- for each earlier entry its id, its version and "likely" or "superseded".
-- Returns "1" or "0" for each, joined: whether it took the verdict.
local repository = require("memory/repository")
local id, version, fingerprint = unpack(ARGV, 2, 4)

return repository.write(function()
  local later = repository.unchanged(id, version)
  local found, outcome = {}, {}
  for i = 5, #ARGV, 3 do found[i] = later and repository.unchanged(ARGV[i], ARGV[i + 1]) end

  for i = 5, #ARGV, 3 do
    local takes = found[i] and repository.judge(found[i], ARGV[i + 2], id)
    outcome[#outcome + 1] = takes and "1" or "0"
  end
  if later and fingerprint ~= "" then
    later.judged = fingerprint
    repository.save(later)
  end
  return table.concat(outcome)
end)
