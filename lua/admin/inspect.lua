#!lua flags=no-writes
-- Who holds actor ARGV[1] and what waits for it, at one moment. ARGV[2] is how many messages, and
-- how many timers, to return of each mailbox.
-- Returns the time, the lease's hash, the live waiters, the dead letters, and for each mailbox:
-- kind, messages, timers, items that may run now, since when, then items as name, moment, envelope,
-- attempts, the end of the backoff and the last error.
local base = require("lib/base")
local queue = require("admin/queue")
local id, most = ARGV[1], tonumber(ARGV[2])
local BYTES = 500000

local function waiters()
  local count = 0
  for _, ticket in ipairs(base.read("ZRANGE", base.key("line", id), 0, -1)) do
    local deadline = base.read("HGET", base.key("waiting", id), ticket:match("^(.*)%.") or ticket)
    if (tonumber(deadline) or 0) > base.millis() then count = count + 1 end
  end
  return count
end

local function mailbox(kind)
  local box = kind .. ":" .. id
  local order = base.read("ZRANGE", base.key("mail", box), 0, -1)
  if #order == 0 then return nil end
  local counts, items, bytes = { message = 0, timer = 0 }, {}, 0
  for _, name in ipairs(order) do
    local what = name:sub(1, 6) == "timer:" and "timer" or "message"
    counts[what] = counts[what] + 1
    if counts[what] <= most and bytes < BYTES then
      local f = base.read("HMGET", base.key("mailbox", box),
        name, "tries:" .. name, "retry:" .. name, "error:" .. name)
      local moment = queue.moment(redis.call("ZSCORE", base.key("mail", box), name))
      items[#items + 1] = { name, moment, f[1] or "", f[2] or 0, f[3] or 0, f[4] }
      bytes = bytes + #(f[1] or "")
    end
  end
  local ready, _, since = queue.depth(box)
  return { kind, counts.message, counts.timer, ready, since, items }
end

local mailboxes = {}
for _, kind in ipairs(base.read("SMEMBERS", base.prefix .. "kinds")) do
  mailboxes[#mailboxes + 1] = mailbox(kind)
end
return {
  base.micros(), base.read("HGETALL", base.key("lease", id)), waiters(),
  base.read("ZCARD", base.key("failed", id)), mailboxes,
}
