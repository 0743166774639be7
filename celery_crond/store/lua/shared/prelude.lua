-- Stands before every script. Times are milliseconds, and the reply is JSON.
-- KEYS[1]: the namespace's format key. All other keys share its hash tag.
-- KEYS[2]: not used here; `store.py` says why it is named.
-- ARGV[1]: the script's input, as JSON.
-- ARGV[2]: the caller's crond_host_ttl.
-- ARGV[3]: the time, which only tests give. Otherwise all hosts go by Redis's clock.
-- Lua allows a script 200 local names, so some shared parts keep their functions in one table.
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
local given_time = tonumber(ARGV[3])
-- Seconds and microseconds.
local clock = given_time and {math.floor(given_time / 1000), given_time % 1000 * 1000}
  or call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local DAY, NEVER = 86400000, 99999999999999

-- Each start of Redis has an id of its own. An ACL may forbid asking for it.
local function read_server_id()
  local info = redis.pcall('INFO', 'server')
  return type(info) == 'string' and info:match('run_id:(%x+)')
end

local function stamp_format()
  if stored_format then return end
  stored_format = FORMAT
  call('SET', KEYS[1], FORMAT)
  local server = read_server_id()
  if server then call('HSET', meta, 'server', server) end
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

local function copy(record)
  local twin = {}
  for name, value in pairs(record) do twin[name] = value end
  return twin
end

-- A damaged record reads as a missing one.
local function parse(text)
  local ok, value = pcall(cjson.decode, text)
  return ok and type(value) == 'table' and value or nil
end
