#!lua
-- Save a session if it is as the caller last saw it.
-- ARGV: id, the revision that was loaded ("" for a new session), whether to overwrite regardless,
-- ttl, agent, user, user type, created, whether `created` also orders the lists, metadata ("" to
-- keep it), how many stored messages stay, then the messages that follow them.
-- Returns "<revision> <updated>".
local base = require("lib/base")
local direct = require("sessions/direct")
local session = require("sessions/session")
local id, revision, overwrite, ttl = ARGV[1], ARGV[2], ARGV[3] == "1", tonumber(ARGV[4])
local agent, user, user_type, created = ARGV[5], ARGV[6], ARGV[7], ARGV[8]
local dated, metadata, keep = ARGV[9] == "1", ARGV[10], tonumber(ARGV[11])

return direct.once(function()
  local record = session.open(id, overwrite)
  if not overwrite and (record.agent and record.revision or "") ~= revision then
    base.refuse(revision == "" and "EXISTS" or "STALE")
  end

  session.assign(record, agent, user, user_type, created, dated)
  if metadata ~= "" then redis.call("HSET", record.key, "metadata", metadata) end
  if keep < record.count or overwrite or revision == "" then
    session.cut(record, keep, direct.token)
  end
  session.append(record, ARGV, 12, ttl, direct.token)
  return direct.token .. " " .. base.digits(base.micros())
end)
