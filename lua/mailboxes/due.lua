-- `due:<kind>` scores "mail:<id>", "outbox:<id>" and "schedule:<id>" with the next moment, in
-- microseconds, at which a worker has something to do for them. `kinds` lists the kinds that have
-- such a set.
local base = require("lib/base")
local now, held_back, moment, score, covered
-- A script that is `watching` a kind calls `flush` before it reads that set, and itself notifies
-- its workers and keeps `kinds`, once at its end if the set has `changed`.
local due = { NEVER = 2 ^ 53, watching = false, changed = false }

-- The time as text.
function due.now()
  now = now or base.digits(base.micros())
  return now
end

-- The next moment with work, or nil.
function due.first(kind)
  if held_back then due.flush() end
  return tonumber(redis.call("ZRANGE", base.key("due", kind), "0", "0", "WITHSCORES")[2] or "")
end

function due.notify(kind)
  base.notify("due:" .. kind, "due " .. base.prefix:match("{(%d+)}") .. ":" .. kind)
end

function due.flush()
  if held_back then base.chunked("ZADD", base.key("due", due.watching), held_back) end
  held_back = nil
end

function due.set(kind, member, at)
  if at ~= moment then moment, score = at, base.digits(at) end
  if due.watching == kind then
    held_back, due.changed = held_back or {}, true
    held_back[#held_back + 1], held_back[#held_back + 2] = score, member
    return
  end
  -- The last member that was set in this script may have seen to the rest already.
  local first = covered == kind .. ":" .. score and at or due.first(kind)
  covered = kind .. ":" .. score
  redis.call("ZADD", base.key("due", kind), score, member)
  if not first then redis.call("SADD", base.prefix .. "kinds", kind) end
  -- Workers already mean to look at the moment of the first member.
  if not first or at < first then due.notify(kind) end
end

function due.remove(kind, member)
  local key = base.key("due", kind)
  due.flush()
  due.changed, covered = true, nil
  if redis.call("ZREM", key, member) == 0 or due.watching == kind then return end
  if redis.call("EXISTS", key) == 0 then redis.call("SREM", base.prefix .. "kinds", kind) end
end

return due
