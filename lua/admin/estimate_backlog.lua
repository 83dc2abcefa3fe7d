#!lua flags=no-writes
-- Like mailboxes/backlog, but it reads a bounded, evenly spaced sample of the mailboxes.
-- ARGV: how many to read in each range of due times, then kinds to report even without mail.
-- Returns the number of dead letters, then for each kind: its name, whether it is paused, whether
-- every mailbox was read, and the sums of `depth.add`.
local base = require("lib/base")
local depth = require("mailboxes/depth")
local due = require("mailboxes/due")
local paused = require("mailboxes/paused")
local now, SOON, LEAST = base.micros(), 120e6, 2
local kinds = base.read("SMEMBERS", base.prefix .. "kinds")
local most = math.max(LEAST, math.floor(ARGV[1] / math.max(#kinds, 1)))
-- Each range has its own sample, so that a million sleeping timers cannot hide what is due, what is
-- running or in a backoff, or what is paused.
local ENDS = { now, now + SOON, due.NEVER - 1, due.NEVER }

-- The counts start at a half, since Redis rounds them down.
local function estimate(kind)
  local key, first, exact, sums = base.key("due", kind), 0, 1, { 0.5, 0.5, 0.5, 0, "" }
  for _, last in ipairs(ENDS) do
    local size = base.read("ZCOUNT", key, "-inf", string.format("%.0f", last)) - first
    local drawn = math.min(size, most)
    if drawn < size then exact = 0 end
    -- The oldest mailboxes tend to be the deepest, so they stand only for themselves.
    local own = math.floor(drawn / 2)
    for i = 0, drawn - 1 do
      local weight = i < own and 1 or (size - own) / (drawn - own)
      local rank = first + own + math.floor((i - own + 0.5) * weight)
      depth.add(sums, kind, redis.call("ZRANGE", key, rank, rank)[1], weight)
    end
    first = first + size
  end
  return { kind, paused.kind(kind) and 1 or 0, exact, sums }
end

local found, seen = { base.read("ZCARD", base.prefix .. "dead") }, {}
for i = 2, #ARGV do kinds[#kinds + 1] = ARGV[i] end
for _, kind in ipairs(kinds) do
  if not seen[kind] then seen[kind], found[#found + 1] = true, estimate(kind) end
end
return found
