#!lua
-- Send the ticks of a mailbox's schedules, and queue it for the next.
-- ARGV: id, kind, the time at which they were read, the next moment with a tick, then for each
-- schedule: its name, the time that it had, and the options and envelope of its tick ("" for none).
local base = require("lib/base")
local delivery = require("mailboxes/delivery")
local due = require("mailboxes/due")
local id, kind, read_at, next_at = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4])
local box = kind .. ":" .. id
local key = base.key("schedule", box)

return require("lib/receipt").once(function()
  local count = require("mailboxes/schedules").count(box)
  if count == 0 then return due.remove(kind, "schedule:" .. id) end
  local changed, ticks, moved = count ~= (#ARGV - 4) / 4, {}, {}
  for i = 5, #ARGV, 4 do
    local name = ARGV[i]
    local since, envelope = (redis.call("HGET", key, name) or ""):match("^(%d+) (.*)$")
    if since ~= ARGV[i + 1] then
      changed = true
    elseif ARGV[i + 3] ~= "" then
      moved[#moved + 1], moved[#moved + 2] = name, read_at .. " " .. envelope
      -- While one tick waits or runs, no other joins it.
      if redis.call("HEXISTS", base.key("mailbox", box), name) == 0 then
        for _, part in ipairs({ kind, id, ARGV[i + 2], name, ARGV[i + 3] }) do
          ticks[#ticks + 1] = part
        end
      end
    end
  end
  delivery.deliver((delivery.check(ticks, 1, #ticks)))
  base.chunked("HSET", key, moved)
  due.set(kind, "schedule:" .. id, changed and base.micros() or next_at)
end)
