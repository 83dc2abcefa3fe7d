#!lua
-- Store imported records of one kind, each with its index entries.
-- ARGV: kind, shape, whether to overwrite ("=<revision>": only that one), then for each record: id,
-- user, expiry (0 for none), its mark if it is work, the name under which it is staged if it is,
-- and for each part its size, followed by its content unless it is staged.
-- Returns "<written> <kept> <expired>".
-- `imported` holds the marks of queued work, which is gone once it is done and must not come back.
local base = require("lib/base")
local parts = require("admin/parts")
local receipt = require("lib/receipt")
local kinds = require("admin/kinds")
local kind, shape, marks = kinds.of[ARGV[1]], parts.parse(ARGV[2]), base.prefix .. "imported"
local overwrite, revision = ARGV[3] ~= "0", ARGV[3]:match("^=(.*)")
local MARK_MILLIS = 30 * 86400 * 1000
local SIZE = { hash = "HLEN", zset = "ZCARD", list = "LLEN", string = "EXISTS" }

local function parse(at)
  local record = {
    id = ARGV[at], user = ARGV[at + 1] ~= "" and ARGV[at + 1], mark = ARGV[at + 3],
    expires = ARGV[at + 2] ~= "0" and tonumber(ARGV[at + 2]) or nil,
    staged = ARGV[at + 4] ~= "" and base.key("staging", ARGV[at + 4]),
  }
  at = at + 5
  for part = 1, #shape do
    local size, items = tonumber(ARGV[at]), {}
    at = at + 1
    if not record.staged then
      items, at = base.slice(at, at + size - 1), at + size
    elseif redis.call(SIZE[shape[part][2]], record.staged .. part) ~= size then
      base.refuse("CONFIGURATION", "Redis dropped part of a record on its way in. Import again.")
    end
    record[part] = items
  end
  return record, at
end

-- Returns false if it turned out to be stored already.
local function put(record, part)
  local key, type = base.key(shape[part][1], record.id), shape[part][2]
  local staged = record.staged and record.staged .. part
  local merging = kind.merge and redis.call("EXISTS", key) == 1
  if merging and not staged then
    staged = base.key("staging", receipt.token)
    parts.write(staged, type, record[part])
  end
  local new = true
  if not staged then
    if #record[part] > 0 then parts.write(key, type, record[part]) end
  elseif merging then
    new = kind.merge(record.id, staged)
  elseif redis.call("PERSIST", staged) == 1 then
    redis.call("RENAME", staged, key)
  end
  if record.expires then redis.call("PEXPIREAT", key, record.expires) end
  return new
end

-- Returns the position of its outcome in the reply.
local function store(record)
  local id, marked = record.id, record.mark ~= ""
  if record.expires and record.expires <= base.millis() then return 3 end
  if marked and not overwrite and redis.call("ZSCORE", marks, record.mark) then return 2 end
  if revision and kind.revision(id) ~= revision then return 2 end
  if not kind.merge then
    local keys = {}
    for part = 1, #shape do keys[part] = base.key(shape[part][1], id) end
    if redis.call("EXISTS", unpack(keys)) > 0 then
      if not overwrite and redis.call("EXISTS", kinds.main(ARGV[1], id)) == 1 then return 2 end
      kind.delete(id, kind.owner(id), "cleared")
    end
  end
  local new = true
  for part = 1, #shape do new = put(record, part) end
  if kind.renew then kind.renew(id, receipt.token) end
  kind.list(id, record.user, record.expires)
  if marked then require("lib/index").put(marks, record.mark, base.millis() + MARK_MILLIS) end
  return new and 1 or 2
end

return receipt.once(function()
  local records, at, counts = {}, 4, { 0, 0, 0 }
  while at <= #ARGV do records[#records + 1], at = parse(at) end
  for _, record in ipairs(records) do
    local outcome = store(record)
    counts[outcome] = counts[outcome] + 1
    for part = 1, record.staged and #shape or 0 do redis.call("UNLINK", record.staged .. part) end
  end
  return table.concat(counts, " ")
end)
