#!lua flags=allow-oom
-- Delete thread ARGV[1] unless its main graph has a checkpoint. What it holds then are the writes
-- and subgraphs of a run that went on after the thread was deleted.
local thread = require("checkpoints/thread")

return require("lib/receipt").once(function()
  if not thread.latest(thread.open(ARGV[1]), "") then thread.delete(ARGV[1]) end
end)
