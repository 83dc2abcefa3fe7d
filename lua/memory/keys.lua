-- The keys of the memory whose id is ARGV[1]. docs/memory.md says what each holds.
local base = require("lib/base")
local id = ARGV[1]

return {
  head = base.key("memory", id),
  entries = base.key("memory-entries", id),
  rows = base.key("memory-rows", id),
  order = base.key("memory-order", id),
  digests = base.key("memory-digests", id),
  log = base.key("memory-log", id),
  next = base.key("memory-next", id),
}
