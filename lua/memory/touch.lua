#!lua flags=allow-oom
-- Record that entries were recalled. ARGV: memory, a digest of the session or "-", then ids.
-- Returns the time, then "<accesses>,<sessions>" for each entry, or "-" if it is gone.
local base = require("lib/base")
local shelf = require("memory/shelf")
local session = ARGV[2]
-- Where no session is named, a pause this long begins a new one.
local PAUSE_MICROS = 3600 * 1000000

return require("lib/receipt").once(function()
  shelf.open()
  local now = string.format("%.0f", base.micros())
  local found, outcome = {}, { now }
  for i = 3, #ARGV do found[i] = shelf.get(ARGV[i]) end
  for i = 3, #ARGV do
    local it = found[i]
    if it then
      local paused = base.micros() - tonumber(it.used) > PAUSE_MICROS
      if (session == "-" and paused) or (session ~= "-" and session ~= it.session) then
        it.sessions, it.session = string.format("%.0f", it.sessions + 1), session
      end
      it.accesses, it.used = string.format("%.0f", it.accesses + 1), now
      shelf.save(it)
    end
    outcome[#outcome + 1] = it and it.accesses .. "," .. it.sessions or "-"
  end
  return table.concat(outcome, " ")
end)
