-- What a worker (see workers/taking) needs after a lost reply, or a step of the server's clock.
local base = require("lib/base")
local due = require("mailboxes/due")
local holding = require("turns/holding")
local mailbox = require("mailboxes/mailbox")
local STEP_MICROS, SEARCH = 1000000, 100
local recovery = {}

-- Put the job that a lease holds in the reply.
function recovery.again(worker, id, held, attempt)
  local key = base.key("mailbox", held.kind .. ":" .. id)
  local found = redis.call("HMGET", key, "tries:" .. held.item, "notes:" .. held.item)
  local envelopes = base.chunked("HMGET", key, mailbox.in_hand(id, held))
  for i = 1, #envelopes do envelopes[i] = envelopes[i] or "" end
  local slot = base.read("HGETALL", base.key("slot", id))
  attempt = attempt or tonumber(found[1]) or 1
  require("workers/taking").add(worker, id, attempt, found[2] or "", envelopes, slot)
end

-- The first reply was lost or not confirmed, so no handler has run, and the run must not count.
function recovery.replay(worker, receipt)
  local part = "([^" .. base.ABSENT .. "]*)" .. base.ABSENT
  for member, claimed in receipt:gmatch(part .. part) do
    local id, tries, name = member:sub(6), claimed:match("^(%d+) (.*)$")
    local key = base.key("mailbox", worker.kind .. ":" .. id)
    local held = tries and require("turns/lease").read(id)
    if tries and (tonumber(redis.call("HGET", key, "tries:" .. name)) or 0) > tries + 0 then
      redis.call("HSET", key, "tries:" .. name, tries)
    end
    if not held or held.token ~= worker.token then
      worker.reply[#worker.reply + 1] = member
    elseif held.item and not held.void then
      holding.renew(id, held, worker.millis)
      recovery.again(worker, id, held, tries + 1)
    else
      holding.release(id, held)
    end
  end
end

-- After the clock has stepped back, ready mail is queued for the future. This queues the soonest
-- anew, and returns whether there may be more.
function recovery.recheck(kind)
  local key = base.key("due", kind)
  local before = redis.call("ZCOUNT", key, "-inf", due.now())
  local later = redis.call("ZRANGE", key, "(" .. due.now(), "(" .. base.digits(due.NEVER),
    "BYSCORE", "LIMIT", "0", SEARCH)
  for _, member in ipairs(later) do
    local last = redis.pcall("HGET", base.key("mailbox", kind .. ":" .. member:sub(6)), "last")
    if member:sub(1, 5) == "mail:" and (tonumber(last) or 0) > base.micros() + STEP_MICROS then
      pcall(mailbox.schedule, kind, member:sub(6))
    end
  end
  due.flush()
  return redis.call("ZCOUNT", key, "-inf", due.now()) > before + SEARCH / 2
end

return recovery
