-- Finds, and repairs if told to, what deleting a key by hand leaves behind.
-- ARGV: what to look at, then its own arguments:
--   records  type, ids                  records that an index has lost
--   torn     type, ids                  records that have lost a key
--   orphans  type, name of key, ids     keys whose record is gone
--   indexes  name of key, cursor, ids   entries that lead nowhere
-- Returns the cursor and ids that are still to do, as a list (nil for an index that needs no
-- check), then the key of each fault.
local base = require("lib/base")
local registry = require("records/registry")
local STEP, MARGIN_MILLIS = 500, 1000
local audit, found = {}, { {} }

local function exists(key)
  return redis.call("EXISTS", key) == 1
end

local function is_there(entry)
  if not entry[2] then return exists(entry[1]) end
  if entry.set then return base.read("SISMEMBER", entry[1], entry[2]) == 1 end
  return base.read("ZSCORE", entry[1], entry[2])
end

local function check_records(repair)
  local declared = registry.load(ARGV[2])
  for i = 3, #ARGV do
    local id, key = ARGV[i], base.key(declared.main, ARGV[i])
    local user, expires = declared.owner(id), require("records/helpers").expiry(key)
    -- A running turn keeps a record past its expiry, but not its entries.
    local live = exists(key) and (expires or math.huge) > base.millis() + MARGIN_MILLIS
    for _, entry in ipairs(live and declared.entries(id, user) or {}) do
      if not is_there(entry) then
        if not entry.optional then found[#found + 1] = key end
        if repair then declared.relist(id, user, expires) end
        break
      end
    end
  end
end

local function check_torn(repair)
  local declared = registry.load(ARGV[2])
  for i = 3, declared.torn and #ARGV or 0 do
    local key = base.key(declared.main, ARGV[i])
    local readable, remedy = pcall(declared.torn, ARGV[i])
    if readable and remedy and exists(key) then
      found[#found + 1] = key
      if repair and remedy ~= true then remedy() end
    end
  end
end

local function check_orphans(repair)
  local main = registry.load(ARGV[2]).main
  for i = 4, #ARGV do
    local key = base.key(ARGV[3], ARGV[i])
    if exists(key) and not exists(base.key(main, ARGV[i])) then
      found[#found + 1] = key
      if repair then redis.call("UNLINK", key) end
    end
  end
end

-- Looks at one page of an index. Returns the next cursor, and how many entries it saw.
local function check_page(declared, id, cursor, repair)
  local key = id == "" and base.prefix .. ARGV[2] or base.key(ARGV[2], id)
  if declared.stale then
    if declared.stale(key, id) then
      found[#found + 1] = key
      if repair then redis.call("UNLINK", key) end
    end
    return "0", 0
  end
  local remove = declared.remove or declared.expiring and require("lib/index").remove
  local page = base.read("ZSCAN", key, cursor, "COUNT", STEP)
  for i = 1, #page[2], 2 do
    local member, score = page[2][i], page[2][i + 1]
    -- An entry outlives its record until a write prunes it.
    local past = declared.expiring and score ~= "inf"
      and tonumber(score) <= base.millis() + MARGIN_MILLIS
    local target = not past and declared.target(member, id)
    if target and not exists(base.prefix .. target) then
      found[#found + 1] = base.prefix .. target
      if repair and remove then
        remove(key, member, id)
      elseif repair then
        redis.call("ZREM", key, member)
      end
    end
  end
  return page[1], #page[2] / 2
end

local function check_indexes(repair)
  local declared, cursor, at, seen = registry.index(ARGV[2]), ARGV[3], 4, 0
  if not declared then
    found[1] = false
    return
  end
  while at <= #ARGV and seen < STEP do
    local count
    cursor, count = check_page(declared, ARGV[at], cursor, repair)
    seen = seen + count + 1
    if cursor == "0" then at = at + 1 end
  end
  if at <= #ARGV then found[1] = { cursor, unpack(ARGV, at) } end
end

function audit.run(repair)
  local checks = {
    records = check_records, torn = check_torn, orphans = check_orphans, indexes = check_indexes,
  }
  checks[ARGV[1]](repair)
  return found
end

return audit
