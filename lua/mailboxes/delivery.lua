-- Puts messages and timers into mailboxes. Each comes as the five arguments of a `Delivery` in
-- redstore/mailboxes/message.py, which also describes its options.
local base = require("lib/base")
local mailbox = require("mailboxes/mailbox")
-- A commit sets `sender` to itself.
local delivery = { sender = false }

local function is_timer(name)
  return name:byte() == 116 -- "t"
end

-- A handler that only has to wait for room is not at fault, which its lease tells workers/fail.
function delivery.refuse_full(box, needed)
  local commit = delivery.sender
  if commit and commit.held.kind and box ~= commit.held.kind .. ":" .. commit.id then
    redis.call("HSET", base.key("lease", commit.id), "full", needed .. " " .. box)
  end
  base.refuse("FULL", box)
end

-- Whether the mailbox that an item's last commit found full still is. All its senders wake at
-- once, so they wait for some room to spare.
function delivery.still_full(note)
  local needed, box = note:match("^(%d+) (.*)$")
  local waiting = math.max(
    redis.call("ZCARD", base.key("mail", box)), redis.call("LLEN", base.key("outbox", box)))
  return waiting > 0 and waiting + needed > limits.MAILBOX_MESSAGES - limits.MAILBOX_SPARE
end

-- Check one delivery, args[i..], and add it to its mailbox's plan unless it is a duplicate.
-- Returns whether the mailbox would be past its limit.
local function check(target, args, i, options, relayed)
  local box, name = target.box, args[i + 3]
  local once, timer = options.unique or relayed, is_timer(name)
  local present = (once or timer) and target.waiting > 0
    and redis.call("HEXISTS", base.key("mailbox", box), name) == 1
  if once then
    local forgotten = tonumber(base.read("ZSCORE", base.key("seen", box), name:sub(9))) or 0
    if present and options.stream then target.joined = { name, { stream = options.stream } } end
    if present or target[name] or forgotten > base.millis() then return false end
    target[name] = true
  end
  if options.cron then
    target.schedules = require("mailboxes/schedules").check(box, name, target.schedules or 0)
  end
  -- Messages that differ from the one before only in name and envelope join its entry.
  local plain = not (once or timer or options.delay or options.interrupt or options.owner
    or options.reply or options.stream)
  target[#target + 1] = { first = i, last = i, options = options, present = present, once = once,
    plain = plain }
  target.count = target.count + 1
  if present or options.cron or options.cancel then return false end
  target.new = target.new + 1
  local spare = (timer or options.interrupt) and limits.MAILBOX_SPARE or 0
  return target.waiting + target.new > limits.MAILBOX_MESSAGES + spare
end

-- Most conversations are `idle`, with no mail and no lease, which spares four reads.
local function open(kind, id)
  local box = kind .. ":" .. id
  local key, order = base.key("mailbox", box), base.key("mail", box)
  local idle = redis.call("EXISTS", key, order, base.key("lease", id)) == 0
  local found = idle and {} or base.read("HMGET", key, "last", "user")
  return {
    kind = kind, id = id, box = box, last = tonumber(found[1] or 0) or 0, user = found[2],
    waiting = idle and 0 or base.read("ZCARD", order), idle = idle, new = 0, count = 0,
  }
end

-- Check args[first..last] against duplicates and the limits. Returns the mailboxes with the items
-- that each is to get, and their number. A `relayed` message is never delivered twice.
function delivery.check(args, first, last, relayed)
  local plan, boxes, decoded = { args = args }, {}, { [""] = {} }
  local target, entry, full
  for i = first, last, 5 do
    local kind, id, text = args[i], args[i + 1], args[i + 2]
    if entry and entry.plain and entry.last == i - 5 and kind == target.kind and id == target.id
      and text == args[i - 3] and not is_timer(args[i + 3]) then
      entry.last, target.new, target.count = i, target.new + 1, target.count + 1
      if target.waiting + target.new > limits.MAILBOX_MESSAGES then full = target end
    else
      decoded[text] = decoded[text] or cjson.decode(text)
      target = boxes[kind .. ":" .. id] or open(kind, id)
      if not boxes[target.box] then boxes[target.box], plan[#plan + 1] = target, target end
      if check(target, args, i, decoded[text], relayed) then full = target end
      entry = target[#target]
    end
  end
  if full then delivery.refuse_full(full.box, full.new) end
  local total = 0
  for _, each in ipairs(plan) do total = total + each.count end
  return plan, total
end

-- Cancel the running handler. Its messages are dropped, and a timer fires again afterwards.
local function interrupt(kind, id)
  local lease = require("turns/lease")
  local held = lease.read(id)
  if not held or held.kind ~= kind then return end
  if held.item and not is_timer(held.item) then
    mailbox.finish(kind, id, mailbox.in_hand(id, held), "-it was interrupted")
  end
  lease.void(id, "interrupted")
end

-- Drop a timer. If it is in hand, the handler's commit must not acknowledge its successor.
local function drop_timer(target, name)
  local lease = base.key("lease", target.id)
  mailbox.finish(target.kind, target.id, { name }, "-the timer was set again or cancelled")
  local held = redis.call("HMGET", lease, "kind", "item")
  if held[1] == target.kind and held[2] == name then redis.call("HDEL", lease, "item") end
end

local function deliver(target, args)
  local kind, id, box = target.kind, target.id, target.box
  local key, now = base.key("mailbox", box), base.micros()
  local last, scores, fields = target.last, {}, {}
  local soonest, arrived = math.huge, false

  local function set(field, value)
    fields[#fields + 1], fields[#fields + 2] = field, value
  end

  local function add(name, envelope, options)
    last = math.max(now, last + 1)
    local at, wanted = last, options.at or (options.delay and now + options.delay)
    if wanted and wanted > last then
      at = wanted
    elseif wanted and wanted > now then -- The clock has stepped back, so it would pass for ready.
      set("retry:" .. name, wanted)
    end
    soonest = math.min(soonest, math.max(wanted or now, now))
    arrived = arrived or not (wanted or is_timer(name) or options.interrupt)
    if options.interrupt then
      interrupt(kind, id)
      at = last - limits.INTERRUPT_LEAD_MICROS
    end
    scores[#scores + 1], scores[#scores + 2] = base.digits(at), name
    set(name, envelope)
    if options.reply then set("reply:" .. name, options.reply) end
    if options.user and not target.user then
      target.user = options.user
      set("user", options.user)
      require("lib/index").own(options.user, "mailbox", box)
    end
    if options.owner or options.stream then
      set("notes:" .. name, cjson.encode({ owner = options.owner, stream = options.stream }))
    end
    if options.owner and redis.call("HINCRBY", key, "sent:" .. options.owner, "1") == 1 then
      require("lib/index").own(options.owner, "mailbox", box)
    end
  end

  for _, entry in ipairs(target) do
    local name, envelope, options = args[entry.first + 3], args[entry.first + 4], entry.options
    if is_timer(name) and not options.tick then
      if entry.present then drop_timer(target, name) end
      require("mailboxes/schedules").set(kind, id, name, options.cron and envelope, options.user)
    end
    if not (options.cron or options.cancel) then add(name, envelope, options) end
    -- The last goes first, as Redis searches a small sorted set for each place from its start.
    local scored, filled, more = #scores, #fields, (entry.last - entry.first) / 5
    for n = more, 1, -1 do
      local i = entry.first + 5 * n
      scored, filled = scored + 2, filled + 2
      scores[scored - 1], scores[scored] = base.digits(last + n), args[i + 3]
      fields[filled - 1], fields[filled] = args[i + 3], args[i + 4]
    end
    last = last + more
    if entry.once then
      local forgotten = base.millis() + limits.DEDUPLICATION_MILLIS
      require("mailboxes/seen").add(box, name:sub(9), forgotten)
    end
  end
  if #scores > 0 then
    set("last", base.digits(last))
    base.chunked("ZADD", base.key("mail", box), scores)
    base.chunked("HSET", key, fields)
  end
  if target.waiting == 0 then
    local first = target[1].options.first
    if #scores > 0 then mailbox.enqueue(kind, id, soonest, first, target.idle) end
  elseif mailbox.schedule(kind, id) and arrived then
    require("turns/lease").void(id, "restarted")
  end
end

function delivery.deliver(plan)
  for _, target in ipairs(plan) do
    if #target > 0 then deliver(target, plan.args) end
    if target.joined then mailbox.note(target.box, unpack(target.joined)) end
  end
end

return delivery
