-- What several kinds are made of: mostly, ways to tell whose a record is.
local base = require("lib/base")
local shared = {}

-- A function of an id that gives one field of its hash, or false.
function shared.field(kind, name)
  return function(id)
    local value = redis.pcall("HGET", base.key(kind, id), name)
    return type(value) == "string" and value ~= "" and value
  end
end

-- The entry in its user's index, if it has a user.
function shared.owned(user, member)
  return user and { base.key("owned", user), member } or nil
end

function shared.is_listed(user, member)
  return user and redis.call("ZSCORE", base.key("owned", user), member)
end

-- The user in the text of a StateKey, if `id` reads as one.
function shared.named(id)
  local part = id:match("^[^:]*:([^:=]+)$") or id:match("^[^:]*:([^:=]+):")
  return part and part:gsub("%%(%x%x)", function(hex) return string.char(tonumber(hex, 16)) end)
end

-- The kind of mail and the actor in a box.
function shared.split(box)
  return box:match("^([^:]*):(.*)$")
end

-- The `entries` of a key of kind `name` whose id is a box, and which stands in `due` as `what`.
function shared.due_entries(name, what)
  return function(box, user)
    local kind, id = shared.split(box)
    return {
      { base.key("due", kind), what .. ":" .. id },
      { base.prefix .. "kinds", kind, set = true },
      shared.owned(user, name .. ":" .. box),
    }
  end
end

return shared
