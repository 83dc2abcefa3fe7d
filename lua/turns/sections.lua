-- A commit is named sections, which are stored together or not at all. A section is a module with
--   check(commit, args)   may refuse, writes nothing, and returns a plan
--   apply(commit, plan)   writes the plan
-- `commit` has the conversation's `id` and `user`, its lease as `held`, a `token` that is unique to
-- the call, and the `reply`. A section sets `lease_changed` if it may have written to the lease.
local base = require("lib/base")
local lease = require("turns/lease")
local sections = {}

local function section_named(name)
  if name == "slots/section" then return require("slots/section") end
  if name == "workers/ack" then return require("workers/ack") end
  if name == "sessions/section" then return require("sessions/section") end
  if name == "mailboxes/section" then return require("mailboxes/section") end
end

-- Each section with its plan, and then the rest.
local function check(commit, at, last)
  if at >= last then return false end
  local section, ends = section_named(ARGV[at]), at + 1 + ARGV[at + 1]
  return { section, section.check(commit, base.slice(at + 2, ends)), check(commit, ends + 1, last) }
end

-- ARGV[first..last] is: id, the lease's token, whether to keep the lease, user, and for each
-- section its module, the number of its arguments, and those. Returns the commit to apply.
function sections.check(first, last, token)
  local id = ARGV[first]
  local commit = {
    id = id, held = lease.fence(id, ARGV[first + 1]), keep = ARGV[first + 2] == "1",
    user = ARGV[first + 3], token = token, reply = "", lease_changed = false, plans = false,
  }
  commit.plans = check(commit, first + 4, last)
  return commit
end

-- Returns the reply. `hand_on` may take the lease over, and say so, in place of its release.
function sections.apply(commit, hand_on)
  local rest = commit.plans
  while rest do
    rest[1].apply(commit, rest[2])
    rest = rest[3]
  end
  if not (commit.keep or (hand_on and hand_on(commit))) then
    local held = commit.lease_changed and lease.read(commit.id) or commit.held
    require("turns/holding").release(commit.id, held, "+")
  end
  return commit.reply
end

-- ARGV[at..] has, for each commit, the number of its arguments and those. Each stands or falls
-- alone. Returns a "1" for each that was stored, a "0" for each that would be refused, and an "x"
-- for each that broke off on damaged data.
function sections.store_each(at, token, hand_on)
  local outcomes = ""
  base.on_refusal = false
  while at <= #ARGV do
    local last = at + ARGV[at]
    local sound, commit = pcall(sections.check, at + 1, last, token)
    local outcome = not sound and "0" or pcall(sections.apply, commit, hand_on) and "1" or "x"
    outcomes, at = outcomes .. outcome, last + 1
  end
  return outcomes
end

return sections
