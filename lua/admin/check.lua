#!lua flags=no-writes
-- Find faults. See admin/audit.
return require("admin/audit").run(false)
