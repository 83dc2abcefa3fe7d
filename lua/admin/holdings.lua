-- Finds what a user owns in this partition. The indexes are hints, so each record's own word
-- counts. Whatever has no owner counts too if it belongs to an actor whose key names the user.
local base = require("lib/base")
local kinds = require("admin/kinds")
local named = require("admin/kinds/shared").named
local holdings = {}

-- The actor that the id of a record leads to.
local ACTORS = {
  slot = "^(.*)$", session = "^(.*)$", lease = "^(.*)$", thread = "^(.*)$",
  mailbox = "^[^:]*:(.*)$", result = "^[^:]*:[^:]*:(.*)$",
}

-- Returns the records, as { kind, id }, that the "<kind>:<id>" in `members` lead to. With `most`,
-- it stops near that number, and also returns how many members it is done with.
function holdings.find(user, members, most)
  local found, looked = {}, {}

  local function add(kind, id)
    local name = kind .. ":" .. id
    if looked[name] or redis.call("EXISTS", kinds.main(kind, id)) == 0 then return end
    looked[name] = true
    if kind == "lease" and redis.call("HGET", base.prefix .. name, "void") == "erased" then
      return
    end
    if (kinds.of[kind] and kinds.of[kind].owner(id) or user) == user then
      found[#found + 1] = { kind, id }
    end
  end

  local function add_actor(id)
    if looked["actor:" .. id] or named(id) ~= user then return true end
    looked["actor:" .. id] = true
    local letters = base.read("ZRANGE", base.key("failed", id), 0, (most or 0) - 1)
    local before = #found
    for _, letter in ipairs(letters) do add("dead", letter) end
    if #found - before == most then return false end
    for _, kind in ipairs({ "lease", "slot", "session", "thread" }) do add(kind, id) end
    for _, kind in ipairs(base.read("SMEMBERS", base.prefix .. "kinds")) do
      add("mailbox", kind .. ":" .. id)
    end
    return true
  end

  for done, member in ipairs(members) do
    local kind, id = member:match("^([^:]*):(.*)$")
    local actor = ACTORS[kind] and id:match(ACTORS[kind])
    if kind == "dead" then actor = redis.pcall("HGET", base.key("dead", id), "key") end
    if (most and #found >= most) or (type(actor) == "string" and not add_actor(actor)) then
      return found, done - 1
    end
    if kind == "session" or kind == "thread" then
      if kinds.of[kind].owner(id) == user then
        add("lease", id)
        add(kind, id)
      end
    elseif kind and kind ~= "checkpoints" then
      add(kind, id)
    end
  end
  return found, #members
end

-- How many things a record holds, by name.
function holdings.count(kind, id)
  if kinds.of[kind] then return kinds.of[kind].count(id) end
  return { [kind == "lease" and "turns" or "other"] = 1 }
end

return holdings
