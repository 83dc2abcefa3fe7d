-- The part of planning a write to a slot (see slots/slot) that only adding or deleting
-- fields needs.
local base = require("lib/base")
local reshape = {}

-- How many fields of the hash are neither data nor `order`.
local function own_fields(plan)
  return (plan.state and 1 or 0) + (plan.birth and 1 or 0) + (plan.user and 1 or 0)
    + (plan.expires and 1 or 0)
end

-- Fill in what the plan sets and deletes, the new `order` included, and whether nothing is left.
function reshape.plan(plan, changes)
  local old, sets, deleted, gone, added = plan.old, {}, {}, {}, {}
  local state = plan.state
  for i = 1, #changes, 2 do
    local field, value = changes[i], changes[i + 1]
    local present = old[(i + 1) / 2] and not gone[field]
    if value ~= base.ABSENT then
      sets[#sets + 1] = field
      sets[#sets + 1] = value
      if field ~= "state" and not present then added[#added + 1] = field:sub(6) end
    elseif present then
      deleted[#deleted + 1] = field
      gone[field] = true
    end
    if field == "state" then state = value ~= base.ABSENT end
  end

  local size = redis.call("HLEN", plan.key)
  local order = size > 0 and redis.call("HGET", plan.key, "order")
  local count = size - own_fields(plan) - (order and 1 or 0) + #added - #deleted
  if gone.state then count = count + 1 end
  if count > limits.SLOT_FIELDS then base.refuse("FIELDS") end
  base.read("ZCARD", base.prefix .. "slots") -- A damaged index has to show before any write.

  order = order or ""
  if #deleted > 0 then
    order = order:gsub("([^\n]*)\n", function(name) return gone["data:" .. name] and "" end)
  end
  if #added > 0 then order = order .. table.concat(added, "\n") .. "\n" end
  if #deleted + #added > 0 then
    sets[#sets + 1] = "order"
    sets[#sets + 1] = order
  end
  plan.sets, plan.deleted, plan.empty = sets, deleted, count == 0 and not state
  return plan
end

-- A plan that makes `changes` all the data of a slot. They delete nothing, and the last sets
-- `order`. Unless the fields stay the same it writes the hash anew, which beats comparing them.
function reshape.anew(id, changes)
  local plan = require("slots/slot").plan(id, {})
  plan.sets, plan.empty = changes, #changes == 0 and not plan.state
  plan.anew = redis.call("HGET", plan.key, "order") ~= changes[#changes]
    or redis.call("HLEN", plan.key) ~= #changes / 2 + own_fields(plan)
  if plan.anew and plan.state then
    changes[#changes + 1], changes[#changes + 2] = "state", plan.state
  end
  return plan
end

return reshape
