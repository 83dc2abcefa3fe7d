-- What every script needs: key names, the server's clock, checked reads and refusals.
-- KEYS[1] is the partition's gate, a key that never exists. So Redis refuses the whole script
-- while the partition is being moved, which makes it safe to derive every other key from it.
local prefix = KEYS[1]:sub(1, -5)
local micros, millis

-- ABSENT stands for "no value" in arguments; it is never valid text or JSON.
local base = { ABSENT = "\255", prefix = prefix, on_refusal = false }

function base.key(name, id)
  return prefix .. name .. ":" .. id
end

function base.micros()
  if not micros then
    local time = redis.call("TIME")
    micros = time[1] * 1000000 + time[2]
  end
  return micros
end

function base.millis()
  millis = millis or math.floor(base.micros() / 1000)
  return millis
end

-- A whole number as text, five times faster than Redis or "%.0f" make it. "%d" alone would overflow
-- where a C long has 32 bits.
function base.digits(number)
  if number < 1e9 then return string.format(number < 0 and "%.0f" or "%d", number) end
  local low = number % 1e9
  return string.format("%d%09d", (number - low) / 1e9, low)
end

-- End the script with one of the words in redstore/transport/faults.py. Call it before any write.
-- The detail is percent-encoded, since Redis cuts or changes some bytes of an error.
function base.refuse(word, detail)
  if base.on_refusal then base.on_refusal(word) end
  detail = string.gsub(detail or "", "[^!-$&-~]", function(char)
    return string.format("%%%02X", char:byte())
  end)
  error("REDSTORE " .. word .. " " .. detail .. " REDSTORE", 0)
end

-- The key that an error from `pcall` calls damaged, or nil for any other error.
function base.damaged_key(err)
  local key = tostring(type(err) == "table" and err.err or err):match("REDSTORE DAMAGED (%S*)")
  return key and (key:gsub("%%(%x%x)", function(hex) return string.char(tonumber(hex, 16)) end))
end

-- Like redis.call, but a key of the wrong type is reported by name.
function base.read(command, key, ...)
  local reply = redis.pcall(command, key, ...)
  if type(reply) == "table" and reply.err then
    if not tostring(reply.err):find("WRONGTYPE") then error(reply.err, 0) end
    base.refuse("DAMAGED", key)
  end
  return reply
end

-- Run a command over values[first..], however many they are. Returns the joined array replies.
function base.chunked(command, key, values, first)
  local CHUNK = 1000 -- `unpack` fails at 8,000 values
  first = first or 1
  if first > #values then return {} end
  if #values - first < CHUNK then return base.read(command, key, unpack(values, first)) end
  local replies = {}
  for from = first, #values, CHUNK do
    local reply = base.read(command, key, unpack(values, from, math.min(from + CHUNK - 1, #values)))
    if type(reply) == "table" then
      for i = 1, #reply do replies[#replies + 1] = reply[i] end
    end
  end
  return replies
end

-- ARGV[first..last] as a list.
function base.slice(first, last)
  if last - first < 1000 then return { unpack(ARGV, first, last) } end
  local list = {}
  for i = first, last do list[i - first + 1] = ARGV[i] end
  return list
end

-- The lists that Python's `lists` put at ARGV[first..]. An empty one is nil.
function base.lists(first)
  if not ARGV[first] then return end
  local last = first + ARGV[first]
  return last > first and base.slice(first + 1, last) or nil, base.lists(last + 1)
end

-- Wake whoever listens. An ACL may forbid it; they also poll.
function base.notify(audience, message)
  redis.pcall("PUBLISH", prefix:match("^[^{]*") .. "hint:" .. audience, message)
end

return base
