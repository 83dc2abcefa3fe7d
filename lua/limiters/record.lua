-- Allowances, as admin's scripts see them. See records/registry.
local base = require("lib/base")
local helpers = require("records/helpers")
local MOST_SEARCHED = "1000"

local limiter = { keys = { "limiter", "grants", "queued" }, always_listed = true }

function limiter.count() return { allowances = 1 } end

-- Only the index of its user leads from a key to the names of its limiters.
function limiter.of_conversation(conversation, most)
  local ids = {}
  for _, user in ipairs({ conversation, (helpers.named_user(conversation)) }) do
    for _, member in ipairs(base.read("ZRANGE", base.key("owned", user), "0", MOST_SEARCHED)) do
      local id, key = member:match("^limiter:([^:]*:%d+:(.*))$")
      if key == conversation and #ids < most then ids[#ids + 1] = id end
    end
  end
  return ids
end

return { records = { limiter = limiter } }
