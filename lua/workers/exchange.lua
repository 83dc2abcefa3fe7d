#!lua
-- A worker's round trip: store the commits of handlers that have ended, and claim more work.
-- ARGV: kind, lease milliseconds, holder, the batch as JSON or "" (see workers/batching), how many
-- to claim, "1" to look for a step of the clock, then the commits for turns/sections' `store_each`.
-- Returns the time, the next moment with work (0 for none), the commits' outcomes, the token of the
-- new leases, until when a batch is gathering, 1 if the clock hid any work, and then jobs (see
-- workers/taking) and the members of `due` that need something else.
local base = require("lib/base")
local due = require("mailboxes/due")
local receipt = require("lib/receipt")
local kind, most, now = ARGV[1], tonumber(ARGV[5]), base.micros()
local reply = { now, 0, "", receipt.token, 0, 0, nil }
local worker = {
  kind = kind, millis = tonumber(ARGV[2]), holder = ARGV[3], token = receipt.token,
  batch = ARGV[4] ~= "" and cjson.decode(ARGV[4]),
  reply = reply, jobs = 0, bytes = 0, receipt = "", gathering = 0,
}
local before = due.first(kind)
local first, paused = before, false

-- The next moment with work, as of all that this script has done so far.
local function next_moment()
  if due.changed then first, due.changed = due.first(kind), false end
  return first or math.huge
end

-- While no other conversation is due, one that has just committed goes straight on to its next
-- item, which takes a third less work than a release and a claim. Returns whether it did.
local function hand_on(commit)
  local id, held = commit.id, commit.held
  if worker.jobs >= most or due.changed or next_moment() <= now or worker.bytes > limits.REPLY_BYTES
    or commit.lease_changed or held.user or held.void
    or held.ends < now / 1000 + worker.millis * 0.9 then
    return false
  end
  local taking = require("workers/taking")
  local sound, taken = pcall(taking.next, worker, id)
  if not (sound and taken) or redis.call("EXISTS", base.key("line", id), base.key("paused", id),
    base.key("halted", kind)) > 0 then
    return false
  end
  taking.take(worker, id, taken, held, true)
  return true
end

local result = receipt.once(function()
  base.on_refusal, due.watching = false, kind
  if ARGV[7] then reply[3] = require("turns/sections").store_each(7, worker.token, hand_on) end
  most = next_moment() > now and ARGV[6] ~= "1" and 0 or most - worker.jobs
  paused = most > 0 and require("mailboxes/paused").kind(kind)
  if most > 0 and not paused then
    if ARGV[6] == "1" and require("workers/recovery").recheck(kind) then reply[6] = 1 end
    require("workers/claiming").claim(worker, most)
  end
  return reply[3] .. " " .. worker.receipt
end)

if receipt.replayed then
  local stored, claimed = result:match("^(%w*) (.*)$")
  require("workers/recovery").replay(worker, claimed)
  reply[3], due.changed = stored, true
end
if next_moment() < (before or math.huge) then due.notify(kind) end
if (not first) ~= (not before) then
  redis.call(first and "SADD" or "SREM", base.prefix .. "kinds", kind)
end
reply[2], reply[5] = not paused and first or 0, worker.gathering
return reply
