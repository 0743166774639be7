-- Parked runs. They have no message: the store hands each out to be sent when it may start.
--
-- A run that waits for a retry is in `to_send` until it is due. Any other is in its line.

-- A run that waits only for the lock goes before those that take turns, such as a long backfill.
local function place_of(key, run)
  return run.takes_turns and slot_of(key) or slot_of(key) - NEVER
end

local function park(job, key, run)
  run.state, run.was_parked = PARKED, true
  run.started, run.host, run.pid, run.unconfirmed = nil, nil, nil, nil
  save_run(job, key, run)
  unqueue(job, key)
end

local function join_line(job, key, run)
  run.due, run.reason, run.parked_at = nil, nil, run.parked_at or now
  park(job, key, run)
  call('ZADD', base .. 'line:' .. line_of(job, key), place_of(key, run), key)
  call('ZADD', lines, now, line_of(job, key))
end

-- `parking` is a `Parking` of store/line.py.
local function may_park_unsent(job, parking)
  return parking == 'always' or parking == 'if_locked' and load_stats(job).takes_turns
end

local function open_in_line(job, key)
  join_line(job, key, {sent = now, takes_turns = true, waits_its_turn = true})
end

local function park_until(job, key, run, due)
  run.due, run.reason, run.parked_at = due, 'retrying', nil
  park(job, key, run)
  call('ZADD', to_send, due, run_field(job, key))
end
