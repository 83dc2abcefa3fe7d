#!lua flags=allow-oom
-- Delete what a user owns in this partition, or a share of it if that is much.
-- ARGV: user, "1" if the caller has noted the records that erasure keeps, then for each index of
-- the user: its name, and what makes its members "<name>:<id>".
-- Returns "done", "more", or "ask" if it met records that the caller must note or erase itself;
-- then " <name> <number>" for the things that it deleted.
local base = require("lib/base")
local user, noted = ARGV[1], ARGV[2] == "1"
local MOST = 300

return require("lib/receipt").once(function()
  local members, entries, more = {}, {}, false
  for i = 3, #ARGV, 2 do
    local key = base.key(ARGV[i], user)
    local page = base.read("ZRANGE", key, 0, MOST - 1)
    more = more or #page == MOST
    for _, member in ipairs(page) do
      members[#members + 1] = ARGV[i + 1] .. member
      entries[#members] = { key, member, expiring = ARGV[i] == "owned" }
    end
  end
  if #members == 0 then return "done" end
  local owned, registry = require("admin/owned_records"), require("records/registry")
  local records, done = owned.find(user, members, nil, MOST)
  local reply, totals, staying = { (more or done < #members) and "more" or "done" }, {}, {}
  for _, record in ipairs(records) do
    local name, id = record[1], record[2]
    local declared = registry.get(name)
    local kept = declared.keeps and declared.keeps(id, user)
    if not declared.erase or (kept and not noted) then
      reply[1], staying[name .. ":" .. id] = "ask", true
    elseif kept then
      if declared.disown then declared.disown(id, user) end
    else
      for thing, count in pairs(declared.count(id, user)) do
        totals[thing] = (totals[thing] or 0) + count
      end
      declared.erase(id, user)
    end
  end
  for i = 1, done do
    if not entries[i].expiring then
      redis.call("ZREM", entries[i][1], entries[i][2])
    elseif not staying[members[i]] then
      require("lib/index").remove(entries[i][1], entries[i][2])
    end
  end
  for thing, count in pairs(totals) do reply[#reply + 1] = thing .. " " .. count end
  return table.concat(reply, " ")
end)
