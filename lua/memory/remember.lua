#!lua
-- Add or replace entries.
-- ARGV: memory, the flag of memory/expiry, user, embedder, dimensions, a condition, then two lists:
-- each entry's id, JSON, state and row; and for each entry to supersede its id, its version and the
-- id of the new one.
-- The condition is "", "new" if no id may be there yet, "unique" if the first entry's content must
-- not, or else the version that the first entry must replace.
-- Returns 1 if it stored them, 0 if the condition failed, -1 if one would replace a derived entry.
local base = require("lib/base")
local keys = require("memory/keys")
local entry = require("memory/entry")
local repository = require("memory/repository")
local receipt = require("lib/receipt")
local user, embedder, dimensions, condition = unpack(ARGV, 3, 6)

return repository.write(function(exists)
  if repository.has_expired() then return "expired" end
  repository.require_model(embedder, dimensions)
  local given, links = base.lists(7)
  local entries, earlier = {}, {}
  for i = 1, #given, 4 do
    local old = repository.get(given[i])
    if old and old.digest == "-" then return -1 end
    if old and condition == "new" then return 0 end
    entries[#entries + 1] = entry.new(given[i], given[i + 1], given[i + 2])
  end
  for i = 1, links and #links or 0, 3 do
    earlier[i] = repository.unchanged(links[i], links[i + 1])
  end
  if condition == "unique" then
    if redis.call("HEXISTS", keys.digests, entries[1].digest) == 1 then return 0 end
  elseif condition ~= "" and condition ~= "new" then
    if not repository.unchanged(entries[1].id, condition) then return 0 end
  end

  if not exists then
    if user ~= "" then base.read("ZCARD", base.key("owned", user)) end
    redis.call("HSET", keys.head,
      "epoch", receipt.token, "user", user, "embedder", embedder, "dimensions", dimensions)
    require("lib/index").own(user, "memory", ARGV[1])
  end
  for i, it in ipairs(entries) do repository.put(it, given[4 * i]) end
  for i, it in pairs(earlier) do repository.judge(it, "superseded", links[i + 2]) end
  return 1
end)
