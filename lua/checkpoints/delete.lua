#!lua flags=allow-oom
-- Delete thread ARGV[1].
return require("lib/receipt").once(function() require("checkpoints/thread").delete(ARGV[1]) end)
