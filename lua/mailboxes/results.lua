-- `result:<message id>:<box>` holds how a message ended, for `ask`. See mailboxes/mailbox.
local base = require("lib/base")
local results = {}

function results.id(box, name)
  return name:sub(#"message:" + 1) .. ":" .. box
end

-- `user` owns the mailbox, and `owner` the message.
function results.keep(box, name, reply, outcome, user, owner)
  local millis, asker = reply:match("^(%d+) (%x*)$")
  if asker == "" and outcome == "+" then return end
  local id = results.id(box, name)
  redis.call("SET", base.key("result", id), outcome, "PX", millis)
  for _, each in pairs({ user or nil, owner }) do
    require("lib/index").own(each, "result", id, base.millis() + millis)
  end
  if asker ~= "" then base.notify(asker, "result:" .. redis.sha1hex(id) .. " kept") end
end

return results
