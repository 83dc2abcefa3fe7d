#!lua
-- Put dead letter ARGV[1] at the end of its mailbox, with its steps and with fresh attempts.
-- Returns 1, or 0 if there is none of that id.
local base = require("lib/base")
local delivery = require("mailboxes/delivery")
local index = require("lib/index")
local mailbox = require("mailboxes/mailbox")
local key = base.key("dead", ARGV[1])

local function given(value)
  return value ~= "" and value or nil
end

return require("lib/receipt").once(function()
  local id, kind, name, envelope, user, reply, owner, stream, steps = unpack(base.read("HMGET", key,
    "key", "kind", "name", "envelope", "user", "reply", "owner", "stream", "steps"))
  if not id then return 0 end
  local box = kind .. ":" .. id
  -- Its old name may be in use again, or belong to a timer, which it must not reset.
  local timer = name:sub(1, 6) == "timer:" or envelope:find('^{"id":"%x+","timer":')
  if timer or redis.call("ZSCORE", base.key("mail", box), name) then
    name = "message:" .. ARGV[1]
  end
  local options = cjson.encode({
    user = given(user), reply = given(reply), owner = given(owner), stream = given(stream),
  })
  delivery.deliver((delivery.check({ kind, id, options, name, envelope }, 1, 5)))
  if steps or timer then
    mailbox.note(box, name, { steps = tonumber(steps), size = 1, alone = timer and true })
    for n = 1, tonumber(steps) or 0 do
      local field, result = "step" .. n .. ":" .. name, redis.call("HGET", key, "step" .. n)
      if result then redis.call("HSET", base.key("mailbox", box), field, result) end
    end
  end
  local result = require("mailboxes/results").id(box, name)
  redis.call("DEL", base.key("result", result))
  index.disown(user, "result", result)
  index.disown(owner, "result", result)
  require("mailboxes/dead").remove(ARGV[1])
  return 1
end)
