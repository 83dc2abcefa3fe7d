#!lua flags=no-writes
-- What changed since a reader's place in the log. ARGV: memory, its position, its revision,
-- and "copy" if the reader copies the whole memory.
-- Returns the memory's epoch, revision, position, embedder and dimensions, then its number of rows.
-- If that very place is still in the log, there follow a later position and revision, the ids that
-- changed up to there, and their rows as they are now (nil for one that is gone). A copy also
-- gets their entries, and the whole head.
local base = require("lib/base")
local keys = require("memory/keys")
local position, revision, copy = ARGV[2], ARGV[3], ARGV[4]
local MOST_IDS, STEP = copy and 1000 or 64, 16

local head = base.read("HMGET", keys.head,
  "epoch", "revision", "position", "embedder", "dimensions")
local reply = { head, base.read("HLEN", keys.rows) }
if position == "" or not head[1] then return reply end

local ids = {}
if revision ~= head[2] then
  -- Positions repeat after a failover or a clear; revisions never do.
  local known = base.read("XRANGE", keys.log, position, position)[1]
  if not known or known[2][2] ~= revision then return reply end
  while revision ~= head[2] and #ids < MOST_IDS do
    local writes = redis.call("XRANGE", keys.log, "(" .. position, "+", "COUNT", STEP)
    if #writes == 0 then return reply end
    for _, write in ipairs(writes) do
      local fields = write[2]
      position, revision = write[1], fields[2]
      for i = 4, #fields, 2 do ids[#ids + 1] = fields[i] end
      if #ids >= MOST_IDS then break end
    end
  end
end
reply[3] = { position, revision, ids, base.chunked("HMGET", keys.rows, ids) }
if copy then
  reply[4], reply[5] = base.chunked("HMGET", keys.entries, ids), redis.call("HGETALL", keys.head)
end
return reply
