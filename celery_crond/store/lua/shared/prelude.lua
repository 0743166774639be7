-- Stands before every script. KEYS[1] is the namespace's format key, and its hash tag is that of
-- all other keys. KEYS[2] is not used here. ARGV[1] is the input as JSON, and the reply is JSON.
-- Times are milliseconds.
local FORMAT = '1'
local stored_format = redis.call('GET', KEYS[1])
if stored_format and stored_format ~= FORMAT then
  return redis.error_reply('CROND_FORMAT ' .. stored_format)
end

local call, reply = redis.call, cjson.encode
local base = KEYS[1]:sub(1, -#'format' - 1) .. 'v' .. FORMAT .. ':'
local meta = base .. 'meta'
local input = cjson.decode(ARGV[1])
local host_ttl = tonumber(ARGV[2])
local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local DAY, NEVER = 86400000, 99999999999999

local function stamp_format()
  if not stored_format then call('SET', KEYS[1], FORMAT) end
end

-- One command for many arguments. Callers keep their lists far below `unpack`'s limit.
local function call_with(command, key, arguments)
  if #arguments == 0 then return {} end
  return call(command, key, unpack(arguments))
end

local function append(list, first, second)
  local length = #list
  list[length + 1], list[length + 2] = first, second
end

-- A damaged record reads as a missing one.
local function parse(text)
  local ok, value = pcall(cjson.decode, text)
  return ok and type(value) == 'table' and value or nil
end
