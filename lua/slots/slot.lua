-- A slot is a hash: `state`, one `data:<name>` per field, and our own `order` (those names, one a
-- line), `birth` (a token that changes when the slot is made anew), `user` and `expires`. Redis
-- keeps a hash compact while no value passes 64 bytes, so `order` holds nothing more.
-- A change is a hash field followed by its new value, or by ABSENT to delete it.
local base = require("lib/base")
local ABSENT = base.ABSENT
local slot = {}

-- Read and check what the changes come to. The plan has the slot's `birth`, `user`, `expires` and
-- `state` as they are now, and old[n] is the present value of the field of the nth change.
function slot.plan(id, changes)
  local key, count = base.key("slot", id), #changes / 2
  local names = { nil, nil, nil, nil, nil, nil, nil, nil } -- Growing it costs more than the read.
  for n = 1, count do names[n] = changes[2 * n - 1] end
  names[count + 1], names[count + 2] = "birth", "user"
  names[count + 3], names[count + 4] = "expires", "state"
  local old = base.chunked("HMGET", key, names)
  local plan = {
    id = id, key = key, old = old, sets = changes, ttl = false, -- Adding `ttl` later costs more.
    birth = old[count + 1], user = old[count + 2], expires = old[count + 3], state = old[count + 4],
  }
  local overwrites = plan.birth
  for n = 1, count do overwrites = overwrites and old[n] and changes[2 * n] ~= ABSENT end
  return overwrites and plan or require("slots/reshape").plan(plan, changes)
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
    redis.call("PEXPIREAT", key, base.digits(expires))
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
  if plan.empty then
    slot.delete(plan.id, plan.user)
    return ""
  end
  local sets, expires = plan.sets, ttl > 0 and base.millis() + ttl or nil
  local birth, owner = plan.birth or token, plan.user or (user ~= "" and user)
  local unlisted = birth ~= plan.birth or owner ~= plan.user
  if plan.anew then redis.call("UNLINK", plan.key) end
  if plan.deleted then base.chunked("HDEL", plan.key, plan.deleted) end
  if plan.anew or unlisted then
    sets[#sets + 1], sets[#sets + 2] = "birth", birth
    if owner then sets[#sets + 1], sets[#sets + 2] = "user", owner end
  end
  if expires then
    sets[#sets + 1], sets[#sets + 2] = "expires", base.digits(expires)
  elseif plan.expires then
    redis.call("HDEL", plan.key, "expires")
  end
  base.chunked("HSET", plan.key, sets)
  if unlisted or expires or plan.expires then slot.expire(plan.id, owner, expires) end
  return birth
end

return slot
