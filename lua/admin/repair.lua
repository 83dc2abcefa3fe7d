#!lua flags=allow-oom
-- Find faults and mend them. See admin/audit. Repeating it is harmless.
return require("admin/audit").run(true)
