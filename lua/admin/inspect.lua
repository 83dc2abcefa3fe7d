#!lua flags=no-writes
-- All about one conversation but its history, at one moment.
-- ARGV: its id, the most records of each type and items of each mailbox, then the names of its keys
-- that belong to no record.
-- Returns the time; each key that exists as its record's type ("" for none), name and id; the keys
-- that are damaged; the slot and its expiry; the lease and its waiters; dead letters and mailboxes.
local base = require("lib/base")
local conversation, most = ARGV[1], tonumber(ARGV[2])
local keys, has, damaged = {}, {}, {}

-- One damaged key must not hide the others.
local function attempt(read, ...)
  local readable, found = pcall(read, ...)
  if readable then return found end
  damaged[#damaged + 1] = base.damaged_key(found) or error(found, 0)
  return false
end

local function look(type, name, id)
  if redis.call("EXISTS", base.key(name, id)) == 0 then return end
  keys[#keys + 1], keys[#keys + 2], keys[#keys + 3], has[name] = type, name, id, true
end

local function read(command, name)
  return (has[name] or false) and attempt(base.read, command, base.key(name, conversation))
end

for type, declared in pairs(require("records/registry").declared()) do
  local ids = declared.of_conversation and attempt(declared.of_conversation, conversation, most)
  for i = 1, ids and #ids or 0 do
    for _, name in ipairs(declared.keys or { type }) do look(type, name, ids[i]) end
  end
end
for i = 3, #ARGV do look("", ARGV[i], conversation) end
return {
  base.micros(), keys, damaged,
  read("HGETALL", "slot"),
  has.slot and require("records/helpers").expiry(base.key("slot", conversation)) or 0,
  read("HGETALL", "lease"),
  has.line and attempt(require("turns/inspect").waiters, conversation) or 0,
  read("ZCARD", "failed") or 0,
  has.mail and attempt(require("mailboxes/depth").mailboxes, conversation, most) or {},
}
