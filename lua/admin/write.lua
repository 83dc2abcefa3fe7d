#!lua
-- Store imported records of one type, each with its index entries.
-- ARGV: type, shape, whether to overwrite ("=<revision>": only that one), then for each record: id,
-- user, expiry (0 for none), its digest if it is work, the name under which it is staged if it is,
-- and for each part its size, followed by its content unless it is staged.
-- Returns "<written> <kept> <expired>".
local base = require("lib/base")
local parts = require("admin/parts")
local receipt = require("lib/receipt")
local imported = require("admin/imported")
local declared, shape = require("records/registry").load(ARGV[1]), parts.parse(ARGV[2])
local overwrite, revision = ARGV[3] ~= "0", ARGV[3]:match("^=(.*)")
local SIZE = { hash = "HLEN", zset = "ZCARD", list = "LLEN", stream = "XLEN", string = "EXISTS" }
local names = { unpack(declared.derived or {}) }
for _, part in ipairs(shape) do names[#names + 1] = part[1] end

local function parse(at)
  local record = {
    id = ARGV[at], user = ARGV[at + 1] ~= "" and ARGV[at + 1], digest = ARGV[at + 3],
    expires = ARGV[at + 2] ~= "0" and tonumber(ARGV[at + 2]) or nil,
    staged = ARGV[at + 4] ~= "" and parts.staged(ARGV[at + 4]),
  }
  local staged = record.staged
  local dropped = staged and declared.lacks and declared.lacks(staged)
  at = at + 5
  for i, part in ipairs(shape) do
    local size = tonumber(ARGV[at])
    at = at + 1
    if staged then
      dropped = dropped or redis.call(SIZE[part[2]], staged(part[1])) ~= size
    else
      record[i], at = base.slice(at, at + size - 1), at + size
    end
  end
  if dropped then
    base.refuse("CONFIGURATION", "Redis dropped part of a record on its way in. Import again.")
  end
  return record, at
end

local function write(record, key_of)
  for i, part in ipairs(shape) do parts.write(declared, key_of, part[1], part[2], record[i]) end
  return key_of
end

-- Returns false if it turned out to be stored already.
local function put(record)
  local stored, staged = parts.stored(record.id), record.staged
  if declared.merge and redis.call("EXISTS", stored(declared.name)) == 1 then
    staged = staged or write(record, parts.staged(receipt.token))
    return declared.merge(record.id, staged(declared.name))
  end
  if not staged then write(record, stored) end
  for _, name in ipairs(staged and names or {}) do
    if redis.call("PERSIST", staged(name)) == 1 then
      redis.call("RENAME", staged(name), stored(name))
    end
  end
  return true
end

-- Returns the position of its outcome in the reply.
local function store(record)
  local id, is_work = record.id, record.digest ~= ""
  if record.expires and record.expires <= base.millis() then return 3 end
  if is_work and not overwrite and imported.has(record.digest) then return 2 end
  if revision and declared.revision(id) ~= revision then return 2 end
  local keys = {}
  for i, name in ipairs(names) do keys[i] = base.key(name, id) end
  if not declared.merge and redis.call("EXISTS", unpack(keys)) > 0 then
    if not overwrite and require("records/helpers").exists(declared.main, id) then return 2 end
    declared.delete(id, declared.owner(id), "cleared")
  end
  local new = put(record)
  for i = 1, record.expires and #keys or 0 do redis.call("PEXPIREAT", keys[i], record.expires) end
  if declared.renew then declared.renew(id, receipt.token) end
  declared.relist(id, record.user, record.expires)
  if is_work then imported.add(record.digest) end
  return new and 1 or 2
end

return receipt.once(function()
  local records, at, counts = {}, 4, { 0, 0, 0 }
  while at <= #ARGV do records[#records + 1], at = parse(at) end
  for _, record in ipairs(records) do
    local outcome = store(record)
    counts[outcome] = counts[outcome] + 1
    for i = 1, record.staged and #names or 0 do redis.call("UNLINK", record.staged(names[i])) end
  end
  return table.concat(counts, " ")
end)
