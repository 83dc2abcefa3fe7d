-- Finds what a user owns in this partition. An index entry may be stale, so the record decides.
-- Whatever has no owner counts too, if it belongs to a conversation whose key names the user.
local base = require("lib/base")
local registry = require("records/registry")
local helpers = require("records/helpers")
local owned = {}

-- Returns the records, as { name, id }, that the "<name>:<id>" in `members` lead to; `only` those
-- of one type, if given. With `most`, it stops near that number, and also returns how many members
-- it is done with.
function owned.find(user, members, only, most)
  local found, looked, searched, types = {}, {}, {}, registry.declared()

  local function add(name, id)
    if only and name ~= only then return end
    local key = base.key(types[name] and types[name].main or name, id)
    if looked[key] or redis.call("EXISTS", key) == 0 then return end
    looked[key] = true
    if registry.get(name).holds(id, user) then found[#found + 1] = { name, id } end
  end

  -- Returns false if the conversation has `most` records of one type. Its other records then stay
  -- for now, since they are what leads back to it.
  local function add_conversation(conversation)
    if searched[conversation] or helpers.named_user(conversation) ~= user then return true end
    searched[conversation] = true
    local start = #found
    for name, it in pairs(types) do
      if it.of_conversation and not it.always_listed and (only or name) == name then
        local ids, before = it.of_conversation(conversation, most), #found
        for i = 1, #ids do add(name, ids[i]) end
        if most and #found - before >= most then
          for _ = start + 1, before do table.remove(found, start + 1) end
          return false
        end
      end
    end
    return true
  end

  for done, member in ipairs(members) do
    local name, id = helpers.split(member)
    name = registry.type_of(name)
    local declared = registry.get(name)
    local conversation = declared.conversation and declared.conversation(id)
    if (most and #found >= most) or (conversation and not add_conversation(conversation)) then
      return found, done - 1
    end
    if not declared.strict then
      add(name, id)
    elseif declared.owner(id) == user then
      add("lease", id)
      add(name, id)
    end
  end
  return found, #members
end

return owned
