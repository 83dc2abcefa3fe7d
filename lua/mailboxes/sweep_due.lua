#!lua flags=allow-oom
-- One step of an operator's action on the mailboxes of a kind in this partition.
-- ARGV: kind, the action, the cursor of ZSCAN, then a conversation if it is for that one alone.
-- The action is "resume", "count" or "purge"; with "+timers", the last two cover timers too.
-- Returns "<the next cursor> <how many items it counted>".
local base = require("lib/base")
local mailbox = require("mailboxes/mailbox")
local schedules = require("mailboxes/schedules")
local kind, action, timers = ARGV[1], ARGV[2]:match("^(%a+)(.*)$")
local purge, count, PURGED = action == "purge", 0, "-it was purged"
local visit = {}

function visit.mail(id)
  if action == "resume" then return mailbox.end_backoff(kind, id) end
  local names = {}
  for _, name in ipairs(base.read("ZRANGE", base.key("mail", kind .. ":" .. id), 0, -1)) do
    if timers ~= "" or name:sub(1, 6) ~= "timer:" then names[#names + 1] = name end
  end
  count = count + #names
  if not purge then return end
  mailbox.withdraw(kind, id, names, "purged")
  mailbox.finish(kind, id, names, PURGED)
  mailbox.schedule(kind, id)
end

function visit.outbox(id)
  local key = base.key("outbox", kind .. ":" .. id)
  count = count + base.read("LLEN", key)
  if purge then require("mailboxes/outbox").delete(kind, id) end
end

function visit.schedule(id)
  if timers == "" then return end
  count = count + schedules.count(kind .. ":" .. id)
  if purge then schedules.delete(kind .. ":" .. id) end
end

return require("lib/receipt").once(function()
  if ARGV[4] then
    for _, each in pairs(visit) do each(ARGV[4]) end
    return "0 " .. count
  end
  local cursor, page = unpack(base.read("ZSCAN", base.key("due", kind), ARGV[3], "COUNT", 200))
  for i = 1, #page, 2 do
    local what, id = page[i]:match("^([^:]*):(.*)$")
    if visit[what] then visit[what](id) end
    -- What is purged is not met again, so a step can end early and be repeated.
    if purge and count > limits.MAILBOX_MESSAGES then return "again " .. count end
  end
  return cursor .. " " .. count
end)
