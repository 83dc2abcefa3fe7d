-- What admin's scripts know of each type of record. A feature declares its own in its record.lua,
-- which returns { records = { <name> = type }, indexes = { <name> = index } }. It must not require
-- lib/receipt, even indirectly, since read-only scripts load it. redstore/records.py is the other
-- half. Every field of a type is optional; the defaults suit one key that is listed with index.own.
-- Write each function at the top level, so that scripts that never call it go without it.
--
--   keys                      the names of its keys, if it has several
--   main                      the key without which it does not exist, if that is not the first
--   owner(id)                 its user, or false. By default the field `user` of its hash or of its
--                             stream's first entry, or else see helpers.listing_user
--   conversation(id)          the conversation that it belongs to
--   of_conversation(id, most) the ids that a conversation's records may have. See records/helpers
--   entries(id, user)         the index entries that must lead to it, as { sorted set, member }.
--                             `set` marks a plain set, and `optional` an entry that may be missing
--   relist(id, user, expires) writes those entries. The default writes only those in users' indexes
--   delete(id, user, reason)  removes it with them, and voids a turn that may have read it
-- Erasure:
--   holds(id, user)           whether it holds something of this user's, who may not be its owner
--   count(id, user)           how many things those are, by name. Damage must not make it fail
--   erase(id, user)           removes them; by default, all of it. False leaves that to Python
--   keeps(id, user)           whether it stays, as others share it. The result then names it
--   disown(id, user)          then runs in place of `erase`, to take the user's name off it
--   strict                    its id can pass to another user, so it counts only if `owner` agrees;
--                             and erasing it voids the turn on that id
--   always_listed             its user lists it, so erasure need not look through conversations
--   lapses                    its entry in `owned` may outlive it, and expires by itself
-- Export, import and repair:
--   stamp(id)                 if it can be read in pages: text that holds while those fit together
--   largest(id)               the size of its list's largest item, for lib/page
--   renew(id, token)          gives an imported copy an identity that no reader has cached
--   merge(id, staged)         joins an imported copy to the stored one, and returns whether that
--                             added anything
--   torn(id)                  if it has lost a key: a function that makes the rest usable again, or
--                             true if it has to be written anew, at the same `revision(id)`
--   derived                   the keys that an import works out, by `derive(key_of, name, items)`
--                             for each page that it writes; `lacks(key_of)` if they fall short
--
-- An index that doctor is to check is either a sorted set, with
--   target(member, id)        the "<name>:<id>" of the key that a member stands for
--   remove(key, member, id)   if ZREM is not enough
--   expiring                  if lib/index keeps it
-- or a key that leads to one record, with stale(key, id).
local base = require("lib/base")
local helpers = require("records/helpers")
local registry, defaults, complete, types = {}, {}, {}, nil
local owned = { expiring = true }

-- Each default takes the type first.
function defaults.owner(it, id)
  local key = base.key(it.name, id)
  local user = redis.pcall("HGET", key, "user")
  if type(user) ~= "table" then return user ~= "" and user end
  local first = redis.pcall("XRANGE", key, "-", "+", "COUNT", 1)[1]
  for i = 1, first and #first[2] or 0, 2 do
    if first[2][i] == "user" and first[2][i + 1] ~= "" then return first[2][i + 1] end
  end
  local conversation = it.conversation and it.conversation(id)
  return conversation and helpers.listing_user(it.name, id, conversation) or false
end

function defaults.entries(it, id, user) return { helpers.owned(user, it.name .. ":" .. id) } end

function defaults.relist(it, id, user, expires)
  helpers.add_entries(it.entries(id, user), expires)
end

function defaults.count(it) return { [it.name] = 1 } end

function defaults.holds(it, id, user) return (it.owner(id) or user) == user end

function defaults.erase(it, id, user) it.delete(id, user, "erased") end

function defaults.delete(it, id, user)
  for _, key in ipairs(it.keys) do redis.call("UNLINK", base.key(key, id)) end
  require("lib/index").disown(user, it.name, id)
end

-- A default is bound to a type when it is first needed.
local WITH_DEFAULTS = { __index = function(it, field)
  local default = defaults[field]
  if default then it[field] = function(...) return default(it, ...) end end
  return rawget(it, field)
end }

-- Every type by name, perhaps without its defaults. This loads all features.
function registry.declared()
  if types then return types end
  types = {}
  for _, feature in ipairs(require("records/declared")) do
    for name, it in pairs(feature.records or {}) do types[name] = it end
  end
  return types
end

local function completed(name, it)
  it.name, it.keys, it.main = name, it.keys or { name }, it.main or name
  complete[name] = setmetatable(it, WITH_DEFAULTS)
  return it
end

-- The type of this name. One that no feature declares has the defaults.
function registry.get(name)
  return complete[name] or completed(name, registry.declared()[name] or {})
end

-- Likewise for "<feature>/<name>", without loading the other features.
function registry.load(path)
  local feature, name = path:match("^(.*)/(.*)$")
  local own = require(feature .. "/record")
  return completed(name, own and own.records and own.records[name] or {})
end

-- The name of the type that has keys of this name.
function registry.type_of(key_name)
  if registry.declared()[key_name] then return key_name end
  for name, it in pairs(types) do
    for _, key in ipairs(it.keys or {}) do
      if key == key_name then return name end
    end
  end
  return key_name
end

function owned.target(member)
  local name, id = helpers.split(member)
  local declared = registry.get(registry.type_of(name))
  return not declared.lapses and declared.main .. ":" .. id
end

function registry.index(name)
  for _, feature in ipairs(require("records/declared")) do
    if feature.indexes and feature.indexes[name] then return feature.indexes[name] end
  end
  return name == "owned" and owned
end

return registry
