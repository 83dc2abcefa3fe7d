-- Reads mailboxes (see mailboxes/mailbox) as an operator thinks of them.
local base = require("lib/base")
local paused = require("mailboxes/paused")
local depth, halted = {}, {}

-- The moment, in microseconds, from which an item with this score may run.
local function moment(score)
  score = tonumber(score)
  return score < 0 and score + limits.INTERRUPT_LEAD_MICROS or score
end

-- How many items may run now, how many later, how many are paused, and since when the oldest has
-- been able to run. A backoff or a Defer of the first item holds back all the others.
local function count(kind, conversation)
  local id = kind .. ":" .. conversation
  local order, now = base.key("mail", id), base.micros()
  local size = base.read("ZCARD", order)
  if halted[kind] == nil then halted[kind] = paused.kind(kind) end
  if size == 0 or halted[kind] or paused.conversation(kind, conversation) then return 0, 0, size end
  local head = redis.call("ZRANGE", order, "0", "0", "WITHSCORES")
  local f = base.read("HMGET", base.key("mailbox", id), "last", "retry:" .. head[1])
  local retry, since = tonumber(f[2]) or 0, moment(head[2])
  local ready = redis.call("ZCOUNT", order, "-inf", base.digits(math.max(now, tonumber(f[1]) or 0)))
  if ready == 0 or retry > now then return 0, size, 0 end
  if tonumber(head[2]) < 0 then -- An interrupt may stand before an older message.
    local behind = redis.call("ZRANGE", order, 0, "+inf", "BYSCORE", "LIMIT", 0, 1, "WITHSCORES")
    since = math.min(since, tonumber(behind[2]) or since)
  end
  return ready, size - ready, 0, math.max(math.min(since, now), retry)
end

-- Counts a member of `due:<kind>`, `weight` times, into `sums`: the items that may run now, later
-- and are paused, how many microseconds the oldest has waited, and its conversation.
function depth.add(sums, kind, member, weight)
  local what, id = member:match("^([^:]*):(.*)$")
  local ready, later, held, since = 0, 0, 0, nil
  if what == "outbox" then
    ready = base.read("LLEN", base.key("outbox", kind .. ":" .. id))
  elseif what == "schedule" then
    later = require("mailboxes/schedules").count(kind .. ":" .. id)
  else
    ready, later, held, since = count(kind, id)
  end
  sums[1], sums[2] = sums[1] + ready * weight, sums[2] + later * weight
  sums[3] = sums[3] + held * weight
  local waited = since and base.micros() - since or -1
  if waited >= sums[4] then sums[4], sums[5] = waited, id end
end

local function describe(kind, conversation, most)
  local id = kind .. ":" .. conversation
  local order, counts, items, bytes = base.key("mail", id), { message = 0, timer = 0 }, {}, 0
  for _, name in ipairs(base.read("ZRANGE", order, "0", "-1")) do
    local what = name:sub(1, 6) == "timer:" and "timer" or "message"
    counts[what] = counts[what] + 1
    if counts[what] <= most and bytes < limits.REPLY_BYTES then
      local f = base.read("HMGET", base.key("mailbox", id),
        name, "tries:" .. name, "retry:" .. name, "error:" .. name)
      local due = moment(redis.call("ZSCORE", order, name))
      items[#items + 1] = { name, due, f[1] or "", f[2] or 0, f[3] or 0, f[4] }
      bytes = bytes + #(f[1] or "")
    end
  end
  if not items[1] then return nil end
  local ready, _, held, since = count(kind, conversation)
  return { kind, counts.message, counts.timer, ready, since or 0, held, items }
end

-- For each mailbox of a conversation: kind, messages, timers, items that may run now, since when,
-- items that are paused, then the first `most` messages and timers, each as name, moment, envelope,
-- attempts, the end of the backoff and the last error.
function depth.mailboxes(conversation, most)
  local found = {}
  for _, kind in ipairs(base.read("SMEMBERS", base.prefix .. "kinds")) do
    found[#found + 1] = describe(kind, conversation, most)
  end
  return found
end

return depth
