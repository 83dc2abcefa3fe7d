#!lua flags=no-writes
-- A page of some lists in `memory-order`, merged, from the highest member down.
-- ARGV: memory, the flag of memory/expiry, the first character of each list, the length of a member
-- before its id, the cursor of the page before or "", and the most entries to return. Only lists of
-- types can be merged.
-- Returns the next cursor, or "" at the end, then the ids, then their records.
local base = require("lib/base")
local keys = require("memory/keys")
local lists, width, cursor, limit = ARGV[3], tonumber(ARGV[4]), ARGV[5], tonumber(ARGV[6])
local READ_AT_ONCE = 16

-- Members are compared as numbers, since Lua orders text by the server's locale.
local function advance(run)
  run.at = run.at + 1
  local member = run[run.at]
  run.high = member and tonumber("0x" .. member:sub(2, 12)) or -1
  run.low = member and tonumber("0x" .. member:sub(13, width))
  return run
end

local function merge(runs)
  local merged = {}
  for _, run in ipairs(runs) do
    run.at = 0
    advance(run)
  end
  while #merged < limit do
    local best = runs[1]
    for i = 2, #runs do
      local run = runs[i]
      if run.high > best.high or (run.high == best.high and run.low and run.low > best.low) then
        best = run
      end
    end
    if not best.low then break end
    merged[#merged + 1] = best[best.at]
    advance(best)
  end
  return merged
end

if require("memory/expiry").due() then return "expired" end
local runs = {}
for list in lists:gmatch(".") do
  local top = "(" .. list .. (cursor == "" and "\255" or cursor)
  local run = base.read("ZREVRANGEBYLEX", keys.order, top, "[" .. list, "LIMIT", "0", ARGV[6])
  if run[1] then runs[#runs + 1] = run end
end
local members = runs[2] and merge(runs) or runs[1] or {}

local ids, records, bytes = {}, {}, 0
while #ids < #members and bytes <= limits.REPLY_BYTES do
  local first, last = #ids + 1, math.min(#ids + READ_AT_ONCE, #members)
  for i = first, last do ids[i] = members[i]:sub(width + 1) end
  for i, raw in ipairs(base.read("HMGET", keys.entries, unpack(ids, first, last))) do
    records[first + i - 1] = raw
    bytes = bytes + (raw and #raw or 0)
  end
end
local more = #ids < #members or #members == limit
return { more and members[#ids]:sub(2) or "", ids, records }
