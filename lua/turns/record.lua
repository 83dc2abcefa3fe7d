-- Leases, as admin's scripts see them: erasing a user voids their turns. See records/registry.
local helpers = require("records/helpers")

local lease = helpers.per_conversation({ lapses = true })

function lease.holds(id) return helpers.get("lease", id, "void") ~= "erased" end

function lease.count() return { turns = 1 } end

function lease.erase(id) require("turns/lease").void(id, "erased") end

return { records = { lease = lease } }
