#!lua flags=allow-oom
-- Delete item ARGV[1].
return require("lib/receipt").once(function() require("checkpoints/item").delete(ARGV[1]) end)
