#!lua flags=no-writes
-- One step through the sessions of an agent or a user, newest first.
-- ARGV: "agent", "user" or "family", its id, how many entries to look at, then the score and id of
-- the last entry seen, if any. A family's id is how its agents' ids begin, up to a colon.
-- Returns nil if there is no further entry. Else: whether the end was reached, the score and id of
-- the last entry looked at, then the score and id of each live session.
local base = require("lib/base")
local field, owner, most, score, after = ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4], ARGV[5]
local key = base.key(field, field == "family" and owner:match("^[^:]*") or owner)

local function is_owned(id)
  local session = base.key("session", id)
  if field ~= "family" then return base.read("HGET", session, field) == owner end
  return (base.read("HGET", session, "agent") or ""):sub(1, #owner) == owner
end

-- Lua's own comparison follows the locale; Redis orders ties by their bytes.
local function before(a, b)
  for i = 1, math.min(#a, #b) do
    if a:byte(i) ~= b:byte(i) then return a:byte(i) < b:byte(i) end
  end
  return #a < #b
end

local rank = 0
if score then
  -- The last entry seen may be gone, so search its ties for where it stood.
  rank = base.read("ZCOUNT", key, "(" .. score, "+inf")
  local past = rank + redis.call("ZCOUNT", key, score, score)
  while rank < past do
    local middle = math.floor((rank + past) / 2)
    if before(redis.call("ZRANGE", key, middle, middle, "REV")[1], after) then
      past = middle
    else
      rank = middle + 1
    end
  end
end

local from, to = base.digits(rank), base.digits(rank + most - 1)
local entries = base.read("ZRANGE", key, from, to, "REV", "WITHSCORES")
if #entries == 0 then return nil end
local found = { #entries < 2 * most and 1 or 0, entries[#entries], entries[#entries - 1] }
for i = 1, #entries, 2 do
  if is_owned(entries[i]) then
    found[#found + 1] = entries[i + 1]
    found[#found + 1] = entries[i]
  end
end
return found
