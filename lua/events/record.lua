-- Events, as admin's scripts see them. See records/registry.
local base = require("lib/base")
local helpers = require("records/helpers")
local events = helpers.per_conversation({ keys = { "events", "stream" }, lapses = true })
local streams = { expiring = true }

function events.delete(id, user)
  local index = require("lib/index")
  redis.call("UNLINK", base.key("events", id), base.key("stream", id))
  index.remove(base.prefix .. "streams", id)
  index.disown(user, "events", id)
end

-- A conversation that many users' turns send to keeps the events of the others.
function events.erase(id, user)
  if events.owner(id) == user or helpers.named_user(id) == user then
    return events.delete(id, user)
  end
  require("events/stream").erase(id, user)
end

function events.relist(id, owner, expires)
  if owner and owner ~= "" then return require("lib/index").own(owner, "events", id, expires) end
  local stream = require("events/stream")
  for user in pairs(stream.users(id)) do stream.share(id, user, expires) end
end

function streams.target(id) return "events:" .. id end

return { records = { events = events }, indexes = { streams = streams } }
