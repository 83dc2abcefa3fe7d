-- A record from another library is copied unless the store has it, or had it from an earlier
-- import: a conversation that has ended since, or was erased, must not come back.
-- ARGV of each script here: id, the kind of its key, a digest of what the source holds.
local base = require("lib/base")
local MARK_MILLIS = 30 * 86400 * 1000
local id, kind, mark = ARGV[1], ARGV[2], ARGV[3]
local key, marks = base.prefix .. "imported", {}

function marks.is_new()
  local lasts = tonumber(base.read("ZSCORE", key, mark)) or 0
  return lasts <= base.millis() and redis.call("EXISTS", base.key(kind, id)) == 0
end

function marks.add()
  require("lib/index").put(key, mark, base.millis() + MARK_MILLIS)
end

return marks
