-- The waiters for a lease: `line` is a sorted set of tickets in arrival order. A ticket is
-- "<group>.<number>", where a group is one process's waiters for this lease. `waiting` maps each
-- group to the moment by which it must ask again, or be taken for dead.
local base = require("lib/base")
local queue = {}

local function group_of(ticket)
  return ticket:match("^(.*)%.") or ticket
end

-- Put `ticket` in the queue unless it is there, and ARGV[first..] behind everyone. Returns whether
-- `ticket` was new.
function queue.join(id, ticket, timeout, first)
  local key, waiting = base.key("line", id), base.key("waiting", id)
  local place = tonumber(base.read("ZRANGE", key, -1, -1, "WITHSCORES")[2]) or 0
  local new = redis.call("ZADD", key, "NX", place + 1, ticket) == 1
  for i = first, #ARGV do redis.call("ZADD", key, place + 2 + i - first, ARGV[i]) end
  redis.call("HSET", waiting, group_of(ticket), base.millis() + timeout)
  local expires = base.millis() + timeout + 60000
  redis.call("PEXPIREAT", key, expires)
  redis.call("PEXPIREAT", waiting, expires)
  return new
end

-- Take a ticket out. Its group goes with it, unless others of the group stay in the queue.
function queue.leave(id, ticket, group_stays)
  local key, waiting = base.key("line", id), base.key("waiting", id)
  -- A holder left the queue when it was granted, and knows nothing of its group by now.
  if redis.call("ZREM", key, ticket) == 0 then return end
  if redis.call("EXISTS", key) == 0 then
    redis.call("DEL", waiting)
  elseif not group_stays then
    redis.call("HDEL", waiting, group_of(ticket))
  end
end

-- The first live ticket, or nil. `asking` is the first that its own group still knows of.
function queue.head(id, asking)
  while true do
    local ticket = base.read("ZRANGE", base.key("line", id), 0, 0)[1]
    if not ticket or ticket == asking then return ticket end
    local group = group_of(ticket)
    local abandoned = asking and group == group_of(asking)
    local deadline = tonumber(redis.call("HGET", base.key("waiting", id), group)) or 0
    if not abandoned and deadline > base.millis() then return ticket end
    queue.leave(id, ticket, abandoned)
  end
end

-- Tell the head that it may ask.
function queue.wake(id)
  local ticket = queue.head(id)
  if ticket then base.notify(ticket:match("^%x*"), group_of(ticket)) end
end

return queue
