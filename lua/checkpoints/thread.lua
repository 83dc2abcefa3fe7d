-- A thread is the hash `thread:<id>` and the sorted set `checkpoints:<id>`. docs/langgraph.md has
-- their layout. A position is "<ns>:<checkpoint id>". The set's members are positions, which sort
-- by id, and from the thread's second era on "<ns>:~<era>:<checkpoint id>", which sort above those.
local base = require("lib/base")
-- Writes may overtake their thread's first checkpoint. If that never comes, they lapse.
local ORPHAN_MILLIS = 600000
local thread = {}

-- `epoch` is false while the thread has no checkpoint.
function thread.open(id)
  local key, list = base.key("thread", id), base.key("checkpoints", id)
  local f = base.read("HMGET", key, "user", "epoch", "expires", "era")
  local count = base.read("ZCARD", list)
  if (count > 0) ~= (f[2] ~= false) then base.refuse("DAMAGED", f[2] and list or key) end
  return {
    id = id, key = key, list = list, count = count, user = f[1], epoch = f[2], expires = f[3],
    era = f[4],
  }
end

-- What follows the namespace in a checkpoint's member of the set.
function thread.order(era, checkpoint_id)
  return (era > 0 and string.format(":~%010d:", era) or ":") .. checkpoint_id
end

-- The position of the newest checkpoint of a namespace, or nil.
function thread.latest(record, ns)
  local above, least = "(" .. ns .. ";", "[" .. ns .. ":"
  local member = redis.call("ZREVRANGEBYLEX", record.list, above, least, "LIMIT", "0", "1")[1]
  return member and record.era and member:gsub(":~%d+:", ":") or member
end

-- The first `count` batches of pending writes at a position.
function thread.batches(record, position, count)
  if not count then return {} end
  local fields = {}
  for n = 1, tonumber(count) or 0 do fields[n] = "write:" .. n .. ":" .. position end
  return base.chunked("HMGET", record.key, fields)
end

-- End a write: settle the owner and the expiry. `epoch` is a new one, or nil to keep the old.
function thread.keep(record, user, ttl, epoch)
  local listed = epoch or record.epoch
  if not listed then ttl = ORPHAN_MILLIS end
  local expires = ttl > 0 and base.millis() + ttl or nil
  local named = not record.user and user ~= ""
  if epoch then redis.call("HSET", record.key, "epoch", epoch) end
  if named then redis.call("HSET", record.key, "user", user) end
  if expires or record.expires then
    require("lib/expiry").set(record.key, record.list, expires, record.expires)
  end
  if named or (record.user and (expires or record.expires)) then
    local index, owner = require("lib/index"), record.user or user
    index.own(owner, "thread", record.id, expires)
    if listed then index.own(owner, "checkpoints", record.id, expires) end
  end
end

-- Delete a thread, even a damaged one.
function thread.delete(id)
  local key, index = base.key("thread", id), require("lib/index")
  local user = redis.pcall("HGET", key, "user")
  if type(user) == "string" then
    index.disown(user, "thread", id)
    index.disown(user, "checkpoints", id)
  end
  redis.call("UNLINK", key, base.key("checkpoints", id))
end

return thread
