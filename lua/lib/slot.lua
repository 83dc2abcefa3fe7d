-- A slot is a hash: `state`, one `data:<name>` per field, and our own `order` (the data fields, one
-- a line), `birth` (a token that changes when the slot is made anew), `user` and `expires`.
-- A change is a hash field followed by its new value, or by ABSENT to delete it.
local base = require("lib/base")
local ABSENT, MAX_FIELDS = base.ABSENT, 10000
local OWN = 4 -- how many fields `plan` reads ahead of the changed ones
local slot = { plan = false, apply = false, expire = false, delete = false }

-- Read and check what the changes come to. plan.old[OWN + n] is the old value of the nth.
function slot.plan(id, changes)
  local key = base.key("slot", id)
  local names = { "birth", "user", "expires", "state" }
  for i = 1, #changes, 2 do names[#names + 1] = changes[i] end
  local old = base.chunked("HMGET", key, names)
  local sets, deleted, gone, added, state = {}, {}, nil, {}, old[4]
  for i = 1, #changes, 2 do
    local field, value, was = changes[i], changes[i + 1], old[OWN + (i + 1) / 2]
    if value ~= ABSENT then
      sets[#sets + 1] = field
      sets[#sets + 1] = value
      if field == "state" then
        state = value
      elseif not was or (gone and gone[field]) then
        added[#added + 1] = field
      end
    elseif was and not (gone and gone[field]) then
      deleted[#deleted + 1] = field
      gone = gone or {}
      gone[field] = true
      if field == "state" then state = false end
    end
  end

  local empty = not old[1] and not old[4] and #sets == 0
  if gone or #added > 0 then
    local order = redis.call("HGET", key, "order")
    local count = redis.call("HLEN", key) - (order and 1 or 0) + #added - #deleted
    for i = 1, OWN do count = count - (old[i] and 1 or 0) end
    if gone and gone.state then count = count + 1 end
    if count > MAX_FIELDS then base.refuse("FIELDS") end
    empty = count == 0 and not state
    order = order or ""
    if gone then order = order:gsub("([^\n]*)\n", function(f) return gone[f] and "" end) end
    if #added > 0 then order = order .. table.concat(added, "\n") .. "\n" end
    sets[#sets + 1] = "order"
    sets[#sets + 1] = order
  end
  if not old[1] or old[3] or empty then base.read("ZCARD", base.prefix .. "slots") end
  return { id = id, key = key, old = old, sets = sets, deleted = deleted, empty = empty }
end

-- Set when the slot and its index entries expire (nil for never), but not during a turn.
function slot.expire(id, user, expires)
  local index, key = require("lib/index"), base.key("slot", id)
  if expires then
    local lease = base.key("lease", id)
    local left = redis.call("PTTL", lease)
    if left > 0 and base.millis() + left > expires then
      expires = base.millis() + left
      redis.call("HSET", lease, "pinned", 1)
    end
    if expires <= base.millis() then return slot.delete(id, user) end
    redis.call("PEXPIREAT", key, expires)
  else
    redis.call("PERSIST", key)
  end
  index.put(base.prefix .. "slots", id, expires)
  index.own(user, "slot", id, expires)
end

function slot.delete(id, user)
  local index = require("lib/index")
  index.remove(base.prefix .. "slots", id)
  index.disown(user, "slot", id)
  redis.call("UNLINK", base.key("slot", id))
  -- Erasing its user still has to find the turn that is running on it.
  local lease = base.key("lease", id)
  local left = user and user ~= "" and redis.call("PTTL", lease) or 0
  if left > 0 then
    redis.call("HSET", lease, "user", user)
    index.own(user, "lease", id, base.millis() + left)
  end
end

-- Write a plan. `ttl` is in milliseconds, 0 for none. Returns the birth token, "" if it is gone.
function slot.apply(plan, user, ttl, token)
  local old, sets = plan.old, plan.sets
  if plan.empty then
    slot.delete(plan.id, old[2])
    return ""
  end
  local birth, owner, expires = old[1], old[2], ttl > 0 and base.millis() + ttl or nil
  local relist = expires or old[3]
  local function set(field, value)
    sets[#sets + 1] = field
    sets[#sets + 1] = value
    relist = true
  end
  if not birth then set("birth", token) end
  if not owner and user ~= "" then set("user", user) end
  if expires then
    set("expires", expires)
  elseif old[3] then
    plan.deleted[#plan.deleted + 1] = "expires"
  end
  if #plan.deleted > 0 then base.chunked("HDEL", plan.key, plan.deleted) end
  base.chunked("HSET", plan.key, sets)
  if relist then slot.expire(plan.id, owner or user, expires) end
  return birth or token
end

return slot
