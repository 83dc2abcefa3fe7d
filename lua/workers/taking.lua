-- Hands a conversation's first items to a worker, which is a table of its `kind`, its lease in
-- `millis`, its `holder` name, the new `token`, perhaps a `batch` (see workers/batching), and its
-- `reply` so far with the `jobs`, `bytes` and `receipt` of that.
-- A job joins these with base.ABSENT: the id, "<attempt> <number of items> <length of the slot>",
-- the notes, the envelopes and the slot's hash.
local base = require("lib/base")
local mailbox = require("mailboxes/mailbox")
local taking = {}

-- What a worker would take now. Else nil, the moment to look again if there is any item, and
-- whether a batch is only waiting for more.
function taking.next(worker, id)
  local box, now = worker.kind .. ":" .. id, base.micros()
  local name, at, fields = mailbox.head(box, true)
  if not name or at > now then return nil, at end
  local notes = fields[6] and cjson.decode(fields[6])
  if notes and notes.full and require("mailboxes/delivery").still_full(notes.full) then
    return nil, now + 500000
  end
  local taken = {
    names = { name }, envelopes = { fields[4] or "" }, tries = fields[5] or "0",
    notes = notes, last = fields[2], user = fields[3] or "", restart = false,
  }
  if worker.batch and name:sub(1, 6) ~= "timer:" and not (notes and notes.alone) then
    at = require("workers/batching").gather(box, taken, worker.batch, notes and notes.size)
    if at > now then return nil, at, true end
  end
  return taken
end

-- Put a job in the worker's reply.
function taking.add(worker, id, attempt, notes, envelopes, slot)
  local ABSENT, counts = base.ABSENT, string.format("%d %d %d", attempt, #envelopes, #slot)
  local job = id .. ABSENT .. counts .. ABSENT .. notes .. ABSENT
    .. (envelopes[2] and table.concat(envelopes, ABSENT) or envelopes[1])
    .. (slot[1] and ABSENT or "") .. table.concat(slot, ABSENT)
  worker.reply[#worker.reply + 1] = job
  worker.jobs, worker.bytes = worker.jobs + 1, worker.bytes + #job
end

-- Give a worker the lease, in place of any `previous` one, with these items.
-- The run counts from now, or a message that kills its process would seem never to have run.
-- With `fresh`, the previous lease has so much time left that it only changes hands.
function taking.take(worker, id, taken, previous, fresh)
  local kind, token, names, notes = worker.kind, worker.token, taken.names, taken.notes
  local slot
  if fresh then
    slot = base.read("HGETALL", base.key("slot", id))
    redis.call("HSET", base.key("lease", id), "token", token, "item", names[1])
  else
    slot = require("turns/holding").grant(id, token, worker.millis, worker.holder, taken.user,
      previous, "kind", kind, "item", names[1])
  end
  if names[2] then mailbox.put_in_hand(id, token, names) end
  if taken.restart then redis.call("HSET", base.key("lease", id), "restart", token) end
  local key = base.key("mailbox", kind .. ":" .. id)
  local attempt = redis.call("HINCRBY", key, "tries:" .. names[1], "1")
  for i = 1, notes and notes.emitted and #names or 0 do
    mailbox.restart(kind, id, taken.user, names[i])
  end
  taking.add(worker, id, attempt, notes and cjson.encode(notes) or "", taken.envelopes, slot)
  -- For workers/recovery: the member of `due`, its earlier tries and its first item.
  worker.receipt = worker.receipt .. "mail:" .. id .. base.ABSENT .. taken.tries .. " " .. names[1]
    .. base.ABSENT
end

return taking
