-- Takes the leases of conversations that have work of one kind, each with its first items.
-- Claiming only moves a conversation's score in `due` to the end of its lease, so the work of a
-- worker that dies falls due again by itself.
local base = require("lib/base")
local due = require("mailboxes/due")
local taking = require("workers/taking")
local claiming = {}

-- The oldest members. Behind a storm of overdue work, up to half are live chats from the far
-- end instead. Flooded chats are there too, as each goes to the back after every message.
local function candidates(kind, most)
  local OVERDUE_MICROS, FLOODED, SEARCH = 1000000, 10, 100
  local key, now = base.key("due", kind), due.now()
  local members = base.read("ZRANGE", key, "-inf", now,
    "BYSCORE", "LIMIT", "0", base.digits(most + 1))
  if #members <= most then return members end
  members[most + 1] = nil
  local newest = math.floor((most + math.random(0, 1)) / 2) -- An odd one goes either way.
  if newest == 0 or now - redis.call("ZSCORE", key, members[1]) < OVERDUE_MICROS then
    return members
  end
  local left, found = redis.call("ZCOUNT", key, "-inf", now) - most, 0
  local latest = redis.call("ZRANGE", key, now, "-inf", "BYSCORE", "REV", "LIMIT", "0",
    math.min(left, SEARCH))
  for _, member in ipairs(latest) do
    local waiting = redis.pcall("ZCARD", base.key("mail", kind .. ":" .. member:sub(6)))
    if (tonumber(waiting) or 0) <= FLOODED then members[most - found], found = member, found + 1 end
    if found == newest then break end
  end
  return members
end

-- Returns true if it took a job, false if the worker must wait for the lease, and otherwise nil.
local function claim(worker, id)
  local kind, held = worker.kind, nil
  local own, line, pause = base.key("lease", id), base.key("line", id), base.key("paused", id)
  if redis.call("EXISTS", own, line, pause) > 0 then
    if require("mailboxes/paused").conversation(kind, id) then
      return due.set(kind, "mail:" .. id, due.NEVER)
    end
    held = require("turns/lease").read(id) or false
  end
  local taken, at, gathering = taking.next(worker, id)
  if not taken then
    if gathering then worker.gathering = math.max(worker.gathering, at) end
    if at then return due.set(kind, "mail:" .. id, at) end
    return require("mailboxes/mailbox").schedule(kind, id)
  end
  if held ~= nil then
    -- Our own process's lease may only be late in being renewed.
    local ours = held and held.token:match("^%x*") == worker.token:match("^%x*")
    if ours or (held and held.ends > base.millis()) or require("turns/wait_queue").head(id) then
      return false
    end
  end
  taking.take(worker, id, taken, held)
  return true
end

-- Adds jobs to the worker's reply, and the members that need a wait, a relay or a tick.
function claiming.claim(worker, most)
  local ends = (base.millis() + worker.millis) * 1000
  for _, member in ipairs(candidates(worker.kind, most)) do
    if worker.bytes > limits.REPLY_BYTES then break end
    local sound, took = true, false
    -- One damaged conversation must not stop the rest; the wait for its lease will report it.
    if member:sub(1, 5) == "mail:" then sound, took = pcall(claim, worker, member:sub(6)) end
    if took ~= nil then due.set(worker.kind, member, ends) end
    if took == false or not sound then
      worker.reply[#worker.reply + 1] = member
      worker.receipt = worker.receipt .. member .. base.ABSENT .. base.ABSENT
    end
  end
end

return claiming
