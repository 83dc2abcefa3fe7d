-- What the features' record.lua files are made of. See records/registry.
local base = require("lib/base")
local helpers = {}

local function itself(id) return id end

local function only_itself(id) return { id } end

-- Completes a type whose id is that of its conversation, so that `inspect` and erasure find it.
function helpers.per_conversation(declared)
  declared.conversation, declared.of_conversation = itself, only_itself
  return declared
end

-- One field of a hash, or false if it is empty or cannot be read.
function helpers.get(key_name, id, field)
  local value = redis.pcall("HGET", base.key(key_name, id), field)
  return type(value) == "string" and value ~= "" and value
end

-- `get`, as a function of the id.
function helpers.field(key_name, field)
  return function(id) return helpers.get(key_name, id, field) end
end

function helpers.exists(key_name, id) return redis.call("EXISTS", base.key(key_name, id)) == 1 end

-- The entry in a user's index, if there is a user.
function helpers.owned(user, member)
  return user and user ~= "" and { base.key("owned", user), member, expiring = true } or nil
end

-- Writes those of a record's `entries` that need no score of their own.
function helpers.add_entries(entries, expires)
  for _, entry in pairs(entries) do
    if entry.set then redis.call("SADD", entry[1], entry[2]) end
    if entry.expiring then require("lib/index").put(entry[1], entry[2], expires) end
  end
end

function helpers.is_listed(user, member)
  return user and redis.call("ZSCORE", base.key("owned", user), member)
end

-- Undoes `escape_id` of redstore/keys.py.
function helpers.unescape(part)
  return (part:gsub("%%(%x%x)", function(hex) return string.char(tonumber(hex, 16)) end))
end

-- The user in the text of a StateKey, if `id` reads as one.
function helpers.named_user(id)
  local part = id:match("^[^:]*:([^:=]+)$") or id:match("^[^:]*:([^:=]+):")
  return part and helpers.unescape(part)
end

-- The owner of a record that does not say whose it is: the user in its conversation's key if that
-- user lists it, or else the owner of the conversation's slot.
function helpers.listing_user(name, id, conversation)
  local user = helpers.named_user(conversation)
  return helpers.is_listed(user, name .. ":" .. id) and user
    or helpers.get("slot", conversation, "user")
end

-- What stands before and after the first colon.
function helpers.split(text) return text:match("^([^:]*):?(.*)$") end

-- The moment, in milliseconds, at which a key expires, or nil.
function helpers.expiry(key)
  local left = redis.call("PTTL", key)
  if left < 0 then return nil end
  -- A running turn puts off its slot's expiry, which the field still holds.
  local field = redis.pcall("HGET", key, "expires")
  return type(field) == "string" and tonumber(field) or base.millis() + left
end

return helpers
