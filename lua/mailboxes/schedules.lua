-- `schedule:<box>` maps a timer's name to "<microseconds of its last tick or its setting>
-- <envelope>", and may have `user`. A worker reads the cron expression and sends each tick as an
-- ordinary timer, so nothing that befalls a tick can end its schedule. See
-- redstore/mailboxes/schedules.py.
local base = require("lib/base")
local due = require("mailboxes/due")
local index = require("lib/index")
local schedules = {}

function schedules.count(box)
  local key = base.key("schedule", box)
  return base.read("HLEN", key) - redis.call("HEXISTS", key, "user")
end

-- `added` counts the new ones of this call so far. Returns that, with this one.
function schedules.check(box, name, added)
  local stored = schedules.count(box)
  added = added + 1 - redis.call("HEXISTS", base.key("schedule", box), name)
  if stored + added > limits.MAILBOX_SCHEDULES then
    base.refuse("CONFIGURATION", "it is at the limit of schedules in a mailbox. Cancel some.")
  end
  return added
end

-- The user whose turn set a schedule in a conversation that is not theirs, or nil.
local function owner_of(stored)
  local sound, fields = pcall(cjson.decode, (stored:match('^%d+ (.-),"payload":') or "") .. "}")
  return sound and fields.owner or nil
end

-- For each such user, the names of their schedules.
function schedules.owners(box)
  local all, owners = redis.pcall("HGETALL", base.key("schedule", box)), {}
  for i = 1, #all, 2 do
    local owner = owner_of(all[i + 1])
    if owner then
      owners[owner] = owners[owner] or {}
      table.insert(owners[owner], all[i])
    end
  end
  return owners
end

function schedules.delete(box)
  local kind, id = box:match("^([^:]*):(.*)$")
  local user = redis.pcall("HGET", base.key("schedule", box), "user")
  if type(user) == "string" then index.disown(user, "schedule", box) end
  for owner in pairs(schedules.owners(box)) do index.disown(owner, "schedule", box) end
  redis.call("UNLINK", base.key("schedule", box))
  due.remove(kind, "schedule:" .. id)
end

-- Store a schedule, or without an envelope remove it.
function schedules.set(kind, id, name, envelope, user)
  local box = kind .. ":" .. id
  local key = base.key("schedule", box)
  local old = redis.call("HGET", key, name)
  if envelope then
    local stored = due.now() .. " " .. envelope
    redis.call("HSET", key, name, stored)
    if user then redis.call("HSET", key, "user", user) end
    index.own(user, "schedule", box)
    index.own(owner_of(stored), "schedule", box)
    due.set(kind, "schedule:" .. id, base.micros())
  elseif old then
    redis.call("HDEL", key, name)
    if schedules.count(box) == 0 then schedules.delete(box) end
  end
  local owner = old and owner_of(old)
  if owner and not schedules.owners(box)[owner] then index.disown(owner, "schedule", box) end
end

return schedules
