-- When a parked run may leave its line, of which only the first is ever looked at. `lines` says
-- when a beat should look next.
local MOST_LOOKED_AT, CONFIRM_WITHIN = 20, 3000
local SOONEST_LOOK, LATEST_LOOK = 1000, 5000
local LONGEST_HALT = 10000

local function first_in_line(line)
  local parked = base .. 'line:' .. line
  while true do
    local key = call_on_job_key('ZRANGE', parked, 0, 0)[1]
    local run = key and load_run(job_of(line), key)
    if not key or run and run.state == PARKED then return key, run end
    call('ZREM', parked, key)  -- Release 0.1.0 starts and closes runs without taking them out.
  end
end

-- The line stands still until its first run is closed, or for a moment if that never happens.
local function halt_line(line)
  local key, run = first_in_line(line)
  if key then
    run.halted_at = now
    update_run(job_of(line), key, run)
  end
end

local function is_halted(run)
  return run.halted_at and math.abs(now - run.halted_at) < LONGEST_HALT
end

-- A run that is being retried lets later ones pass, so that a failing job does not fall behind.
local function holds_up_later_runs(run)
  if run.state == PARKED or run.state == RETRYING or run.stays_in_broker then return false end
  -- So does one whose message may have been lost with the store's data.
  local lost_at = tonumber(call('HGET', meta, 'lost_at')) or 0
  return run.state == RUNNING or (run.due or run.sent) >= lost_at
end

-- Whether an earlier run of its line has to go first.
local function is_behind(job, key, run)
  local place, line = place_of(key, run), line_of(job, key)
  local first_key, first = first_in_line(line)
  if first_key and place_of(first_key, first) < place then return true end
  local open, before = base .. 'open:' .. line, '(' .. place
  for _, other_key in ipairs(
    call_on_job_key('ZREVRANGEBYSCORE', open, before, '-inf', 'LIMIT', 0, MOST_LOOKED_AT)
  ) do
    local other = load_run(job, other_key)
    if other and holds_up_later_runs(other) then return true end
  end
  return false
end

local function can_have_lock(line, run, look_at)
  local waiter = 'job ' .. line
  keep_place(run.lock, waiter, run.waiting_since, look_at)
  local lock = read_lock(call('HGET', locks, run.lock))
  if lock and lock.expires > now then return false end
  local first = first_waiter(run.lock) or waiter
  local other_line = first ~= waiter and first:match('^job (.*)$')
  if other_line then call('ZADD', lines, 'XX', now, other_line) end
  return first == waiter
end

-- The first in the line, if it may start now. It also notes when a beat should look again.
-- `has_run_ended` says that the lock was just released, for a lock that the store can't watch.
local function find_next(line, has_run_ended)
  local job, key, run = job_of(line), first_in_line(line)
  if not key then
    call('ZREM', lines, line)
    return nil
  end
  local waited = now - run.parked_at
  local look_at = now + math.min(math.max(math.floor(waited / 60), SOONEST_LOOK), LATEST_LOOK)
  local is_early = not has_run_ended and (run.not_before or 0) > now
  local may_start = not is_early and not is_halted(run) and not is_on_hold()
    and not is_behind(job, key, run) and (not run.lock or can_have_lock(line, run, look_at))
  call('ZADD', lines, may_start and now or is_early and run.not_before or look_at, line)
  if may_start then return key, run end
end

local function has_expired(run) return run.expires and run.expires <= now end

-- The caller is to send the run's message, and confirm that. Otherwise a beat sends it again.
-- Returns a `ReleasedRun` of store/line.py.
local function release_run(job, key, run)
  run.state, run.due, run.unconfirmed, run.is_released = SENT, now, true, true
  run.lock, run.not_before = nil, nil
  save_run(job, key, run, now + host_ttl)
  unqueue(job, key)
  call('ZADD', to_send, now + CONFIRM_WITHIN, run_field(job, key))
  return {
    job = job, key = key, attempt = (run.attempt or -1) + 1, sent_at = now, expires = run.expires,
    epoch = call('HGET', meta, 'epoch') or 'none', late = not run.is_on_time,
    waits_its_turn = run.waits_its_turn or false,
  }
end
