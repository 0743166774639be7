-- Those that wait for a lock, in the order in which they came. A waiter is 'task ID', or 'job NAME'
-- for a job's whole line. One that does not come back in time is passed over.
local WAITERS_KEPT, PLACE_SLACK, MOST_PASSED_OVER = 3600000, 5000, 100

local function waiter_keys(lock) return base .. 'waiters:' .. lock, base .. 'places:' .. lock end

local function keep_place(lock, waiter, since, back_at)
  local waiters, places = waiter_keys(lock)
  call('ZADD', waiters, 'NX', since, waiter)
  call('HSET', places, waiter, back_at + PLACE_SLACK)
  call('HSETNX', places, 'moved_at', now)
  call('PEXPIRE', waiters, WAITERS_KEPT)
  call('PEXPIRE', places, WAITERS_KEPT)
end

local function give_up_place(lock, waiter)
  local waiters, places = waiter_keys(lock)
  call('ZREM', waiters, waiter)
  call('HDEL', places, waiter)
  if call('EXISTS', waiters) == 0 then call('DEL', places) end
end

local function first_waiter(lock)
  local waiters, places = waiter_keys(lock)
  for _ = 1, MOST_PASSED_OVER do
    local first = call('ZRANGE', waiters, 0, 0)[1]
    if not first or (tonumber(call('HGET', places, first)) or 0) > now then return first end
    give_up_place(lock, first)
  end
end
