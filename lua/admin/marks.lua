-- `imported` holds a digest of each thing that an import brought and that may rightly be gone by
-- the next one, such as mail that was handled since. Such a thing must not come back.
local base = require("lib/base")
local KEEP_MILLIS = 30 * 86400 * 1000
local key, marks = base.prefix .. "imported", {}

function marks.has(mark)
  return (tonumber(base.read("ZSCORE", key, mark)) or 0) > base.millis()
end

function marks.add(mark)
  require("lib/index").put(key, mark, base.millis() + KEEP_MILLIS)
end

return marks
