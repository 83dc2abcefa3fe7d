-- The allowance of one key of a limiter. Its id is "<name>:<period in microseconds>:<key>", with an
-- empty key for calls that give none. Times are microseconds. Its three keys expire together:
--   grants:<id>   the tickets granted within the last period, scored with the time of the grant
--   queued:<id>   the waiting tickets, scored with the time of arrival. A ticket is
--                 "<group>.<number>", and a group is one process's waiters
--   limiter:<id>  `user`; `blocked`, the end of a block; and for each group `waiter:<group>`, the
--                 time by which it must ask again or be taken for dead
-- `blocks` scores the limiters that are blocked for all keys with the end of that, in milliseconds.
local base = require("lib/base")
local allowance = {}

function allowance.read(id, rate)
  local name, period = id:match("^([^:]*):(%d+):")
  local self = {
    id = id, rate = tonumber(rate), period = tonumber(period), deadlines = {},
    hash = base.key("limiter", id), grants = base.key("grants", id), queue = base.key("queued", id),
  }
  local fields = base.read("HGETALL", self.hash)
  for i = 1, #fields, 2 do
    local group = fields[i]:match("^waiter:(.*)")
    if group then self.deadlines[group] = tonumber(fields[i + 1]) end
    if fields[i] == "blocked" then self.blocked = tonumber(fields[i + 1]) end
  end
  local everyone = tonumber(base.read("ZSCORE", base.prefix .. "blocks", name)) or 0
  self.opens = math.max(base.micros(), self.blocked or 0, everyone * 1000)
  local since = "(" .. base.digits(base.micros() - self.period)
  self.used = base.read("ZCOUNT", self.grants, since, "inf")
  self.waiting = base.read("ZCARD", self.queue)
  return self
end

-- When a waiter with `ahead` others before it is granted, if each of those comes on time.
function allowance.due(self, ahead)
  local due = self.opens
  -- It takes the place of the grant that is this far from the newest.
  local back = self.rate - ahead % self.rate
  if back <= self.used then
    local granted = redis.call("ZRANGE", self.grants, -back, -back, "WITHSCORES")[2]
    due = math.max(due, granted + self.period)
  end
  return due + math.floor(ahead / self.rate) * self.period
end

-- Drop the tickets of groups that are overdue, other than `own`.
function allowance.drop_dead(self, own)
  local function is_dead(ticket)
    local group = ticket:match("^(.*)%.")
    return group ~= own and not self.deadlines[group]
  end
  -- The head has no deadline if Redis evicted the hash.
  local found = self.waiting > 0 and is_dead(redis.call("ZRANGE", self.queue, 0, 0)[1])
  for group, deadline in pairs(self.deadlines) do
    if group ~= own and deadline <= base.micros() then
      redis.call("HDEL", self.hash, "waiter:" .. group)
      self.deadlines[group], found = nil, true
    end
  end
  for _, ticket in ipairs(found and redis.call("ZRANGE", self.queue, 0, -1) or {}) do
    if is_dead(ticket) then self.waiting = self.waiting - redis.call("ZREM", self.queue, ticket) end
  end
end

-- Drop old grants, and let the keys expire once nothing in them counts any more.
function allowance.save(self, user)
  local old = redis.call("ZCARD", self.grants) - self.used
  if old > 0 then redis.call("ZREMRANGEBYRANK", self.grants, 0, old - 1) end
  local newest = tonumber(redis.call("ZRANGE", self.grants, -1, -1, "WITHSCORES")[2])
  local last = math.max(base.micros(), self.blocked or 0, newest and newest + self.period or 0)
  for _, deadline in pairs(self.deadlines) do last = math.max(last, deadline) end
  local expires = base.digits(math.ceil(last / 1000) + 1)
  redis.call("HSET", self.hash, "user", user)
  for _, key in ipairs({ self.hash, self.grants, self.queue }) do
    redis.call("PEXPIREAT", key, expires)
  end
  require("lib/index").own(user, "limiter", self.id, expires)
end

return allowance
