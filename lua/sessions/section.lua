-- The session's section of a commit (see turns/sections).
-- Arguments: agent, user, user type, ttl, how many arguments the edits take, the edits, then the
-- messages to append. An edit is a name and a value:
--   deleted                            remove the stored session first
--   keep                               how many stored messages stay
--   created                            make the session if there is none
--   saved, dated                       likewise, and set its owners; `saved` is its new `created`
--   metadata                           the new metadata
--   old_epoch, old_count, old_user, old_metadata   refuse the commit unless these are still stored
--   revision, old_revision             the revision that the turn's copies have. The session takes
--                                      it if it is still at the old one, so they can be saved again
--   summary, covered, last_id, epoch   see sessions/set_summary
local base = require("lib/base")
local session = require("sessions/session")
local section = {}

function section.check(commit, args)
  local edits, first = {}, 6 + args[5]
  for i = 6, first - 1, 2 do edits[args[i]] = args[i + 1] end
  local record = session.open(commit.id, edits.keep == "0")
  if edits.old_count then
    local epoch = record.agent and record.epoch or ""
    if record.count ~= tonumber(edits.old_count) or epoch ~= edits.old_epoch then
      base.refuse("CONFLICT", "the history")
    end
    if (record.user or "") ~= edits.old_user then base.refuse("CONFLICT", "the session's user") end
  end
  local metadata = edits.old_metadata
  if metadata and (redis.call("HGET", record.key, "metadata") or "") ~= metadata then
    base.refuse("CONFLICT", "the session's metadata")
  end
  return { record = record, args = args, edits = edits, first = first }
end

function section.apply(commit, plan)
  local record, args, edits = plan.record, plan.args, plan.edits
  local agent, keep, epoch = args[1], tonumber(edits.keep), record.epoch or ""
  if edits.deleted then
    session.remove(commit.id)
    record = session.open(commit.id)
  end
  local adds = args[plan.first] or edits.created or edits.saved
  if edits.saved then
    session.assign(record, agent, args[2], args[3], edits.saved, edits.dated == "1")
  elseif adds then
    session.adopt(record, agent, args[2], args[3])
  end
  if not record.agent then return end

  if edits.metadata then redis.call("HSET", record.key, "metadata", edits.metadata) end
  if keep == 0 or (keep and keep < record.count) then session.cut(record, keep, commit.token) end
  local revision = edits.old_revision == (record.revision or "") and edits.revision or commit.token
  if adds or keep then session.append(record, args, plan.first, tonumber(args[4]), revision) end
  if edits.summary and (keep == 0 or edits.epoch == epoch) then
    session.summarize(record, tonumber(edits.covered), edits.last_id, edits.summary)
  end
end

return section
