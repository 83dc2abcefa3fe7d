#!lua
-- Grant a group's first tickets as far as the allowance goes, and queue the others. Repeating it is
-- harmless. See limiters/allowance.
-- ARGV: id, rate, user, the group ("" not to queue), the number of tickets after which it has left
-- out some that are queued (0 if none), then these lists:
--   tickets    oldest first, each followed by its place in the queue, or "" if it is new
--   cancelled  tickets that nobody waits for any more
-- Returns how many were granted, the microseconds after which to ask again, and the place of the
-- first new ticket, which the other new ones follow.
local base = require("lib/base")
local allowance = require("limiters/allowance")
local id, user, group, most = ARGV[1], ARGV[3], ARGV[4], tonumber(ARGV[5])
local tickets, cancelled = base.lists(6)
-- How late a group may be before the others pass it. One that was only slow gets its places back.
local GRACE = 500000
local self, now = allowance.read(id, ARGV[2]), base.micros()

allowance.drop_dead(self, group)
if cancelled then
  base.chunked("ZREM", self.queue, cancelled)
  base.chunked("ZREM", self.grants, cancelled) -- A grant that came too late was never used.
  self = allowance.read(id, ARGV[2])
  for other in pairs(self.deadlines) do
    if other ~= group then base.notify(other:match("^%x*"), "limiter:" .. other) end
  end
end

local queued = self.waiting > 0
local last = queued and tonumber(redis.call("ZRANGE", self.queue, -1, -1, "WITHSCORES")[2]) or 0
local first_new = math.max(now, last + 1)
local next_new, granted, ahead = first_new, 0, nil

-- Returns nil if the ticket is granted, else how many are before it.
local function try(ticket, place)
  -- It has its grant already if the reply to this call was lost.
  local granted_at = tonumber(redis.call("ZSCORE", self.grants, ticket))
  if granted_at and granted_at > now - self.period then return end
  place = queued and redis.call("ZSCORE", self.queue, ticket) or place
  local before = queued and redis.call("ZCOUNT", self.queue, "-inf", "(" .. place) or 0
  if self.opens > now or self.used + before >= self.rate then return before end
  redis.call("ZADD", self.grants, base.digits(now), ticket)
  if queued then redis.call("ZREM", self.queue, ticket) end
  self.used = self.used + 1
end

local granting = true
for i = 1, tickets and #tickets or 0, 2 do
  local ticket, place = tickets[i], tickets[i + 1]
  if place == "" then place, next_new = base.digits(next_new), next_new + 1 end
  if granting then ahead = try(ticket, place) end
  if granting and not ahead then
    granted = granted + 1
    granting = granted ~= most
  elseif group == "" then
    return { 0 }
  else
    granting = false
    redis.call("ZADD", self.queue, "NX", place, ticket)
  end
end

local due = ahead and allowance.due(self, ahead) or now
-- If a group before this one is dead, its places are free from its deadline on.
for other, deadline in pairs(ahead and ahead > 0 and self.deadlines or {}) do
  if other ~= group then due = math.min(due, deadline) end
end
if not granting then
  self.deadlines[group] = due + GRACE
  redis.call("HSET", self.hash, "waiter:" .. group, base.digits(due + GRACE))
elseif self.deadlines[group] then
  self.deadlines[group] = nil
  redis.call("HDEL", self.hash, "waiter:" .. group)
end
allowance.save(self, user)
return { granted, due - now, first_new }
