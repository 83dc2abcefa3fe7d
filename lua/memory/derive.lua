#!lua
-- Replace what was derived from a group of entries, unless one of them was edited or forgotten.
-- ARGV: memory, embedder, dimensions, "episode" or "belief", a fingerprint of the cluster or "",
-- then two lists: for each member its id, its version and the id of what now rests on it or "-";
-- and for each derived entry its id, JSON, state and row.
-- Returns how many entries it added, or -1 if the group changed.
local base = require("lib/base")
local entry = require("memory/entry")
local repository = require("memory/repository")
local embedder, dimensions, field, fingerprint = unpack(ARGV, 2, 5)

return repository.write(function()
  local members, derived = base.lists(6)
  local found, new = {}, {}
  for i = 1, #members, 3 do
    found[i] = repository.unchanged(members[i], members[i + 1])
    if not found[i] or (field == "episode" and found[i].verdict == "superseded") then return -1 end
  end
  if derived then repository.require_model(embedder, dimensions) end
  for i = 1, derived and #derived or 0, 4 do
    if not repository.get(derived[i]) then new[#new + 1] = i end
  end

  local dropped = { ["-"] = true }
  for i = 1, #members, 3 do
    local it, id = found[i], members[i + 2]
    if it[field] ~= id and not dropped[it[field]] then
      dropped[it[field]] = true
      repository.drop_derived(it[field])
    end
    it[field] = id
    if fingerprint ~= "" then it.cluster = fingerprint end
    repository.save(it)
  end
  for _, i in ipairs(new) do
    repository.put(entry.new(unpack(derived, i, i + 2)), derived[i + 3])
  end
  return #new
end)
