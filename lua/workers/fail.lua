#!lua flags=allow-oom
-- End an attempt that did not commit, and release its lease. Repeating it is harmless.
-- ARGV: id, token, a `Verdict` of redstore/workers/blame.py as JSON, the error, its traceback.
-- Returns "excused" if the handler was cancelled or has to wait for room, which is not its fault;
-- "gone" without the lease; else "".
local base = require("lib/base")
local lease = require("turns/lease")
local mailbox = require("mailboxes/mailbox")
local id, token, verdict, failure = ARGV[1], ARGV[2], cjson.decode(ARGV[3]), ARGV[4]
local held = lease.read(id)

if not held or held.token ~= token then return "gone" end
local box = (held.kind or "") .. ":" .. id
local key, names = base.key("mailbox", box), {}
for _, name in ipairs(mailbox.in_hand(id, held, verdict.count)) do
  if base.read("ZSCORE", base.key("mail", box), name) then names[#names + 1] = name end
end
local full = redis.call("HGET", base.key("lease", id), "full")
local excused = full or (held.void and held.void ~= "cleared")
if excused or names[1] ~= held.item then
  verdict = { tries = verdict.attempt - 1, notes = { trials = false }, delay = 0 }
end

if verdict.dead then
  require("mailboxes/dead").add(verdict.dead, held.kind, id, names, verdict.tries, failure, ARGV[5])
else
  local user, first = redis.call("HGET", key, "user"), names[1]
  verdict.notes.full = full
  if held.void == "restarted" then verdict.notes.size = false end
  for _, name in ipairs(names) do
    if held.void ~= "erased" then mailbox.restart(held.kind, id, user, name) end
    if name == held.item or verdict.split then
      mailbox.note(box, name, verdict.notes)
      redis.call("HSET", key, "tries:" .. name, verdict.tries)
    end
  end
  if first and verdict.delay > 0 then
    redis.call("HSET", key, "retry:" .. first, base.micros() + verdict.delay)
  end
  if first and failure ~= "" and not excused then
    redis.call("HSET", key, "error:" .. first, failure)
  end
end
require("turns/holding").release(id, held)
return excused and "excused" or ""
