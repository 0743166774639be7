-- Records how an attempt ended, and moves its job's line on. Safe to repeat, and to call late.
-- Uses: registry, states, history, runs, recovery, parking, locks, waiters, line, attempts
-- Input: delivery; ending or next, an `Ending` or a `NextAttempt` of runs/ending.py; worker, pid;
--   shape, if the caller can send messages of that shape.
-- Reply: is_retried; stop, if the run was closed as stopped; released, a run to send.
local delivery, ending = input.delivery, input.ending
local job, key = delivery.job, delivery.key
local line = line_of(job, key)
-- A process that died may have done so before the gate admitted it.
local is_admitted = not (ending and ending.died or input.next and input.next.is_withdrawal)

-- Of a run that the store has forgotten, it records what no message will tell it, and only once.
local function is_worth_restoring()
  local is_final = ending or input.next.state == PARKED
  return is_admitted and is_final and not find_recorded(job, key)
end

-- Its worker only seemed to be gone, so the retry that is waiting is not needed.
local function take_back_loss(run)
  local lost = table.remove(run.attempts)
  run.started, run.host, run.pid = lost.started, lost.host, lost.pid
  run.attempted = run.attempted > 1 and run.attempted - 1 or nil
  run.attempts = run.attempted and run.attempts
  mark_stray(job, key, 0)
end

-- Nil if another attempt has the run now, or if this one was recorded already.
local function find_own_run()
  local run, given_up_text = find_run(job, key)
  if run and has_run(delivery, run) then
    if given_up_text then revive(job, key, run, given_up_text) end
    return run
  end
  local has_succeeded = ending and ending.outcome == 'succeeded'
  if run and run.token == delivery.token and run.was_lost and has_succeeded and run.attempts then
    take_back_loss(run)
    return run
  end
  if run and is_admitted and is_unknown_attempt(delivery, run)
      or not run and is_worth_restoring() then
    return restore_attempt(delivery, run, given_up_text, input.worker, input.pid)
  end
end

-- The caller makes the next message from its own, so the two must be alike. A run that was parked
-- before it had a message is like the one ahead of it. Beats send all others.
local function release_next()
  local next_key, next_run = find_next(line, ending ~= nil)
  if not next_key or not input.shape or (next_run.shape or input.shape) ~= input.shape then
    return nil
  end
  if has_expired(next_run) or is_in_doubt(next_run) then return nil end
  local released = release_run(job, next_key, next_run)
  find_next(line)
  return released
end

local result, run = {}, find_own_run()
if run then
  local record = apply_result(job, key, run, input)
  result.is_retried = ending ~= nil and not record
  result.stop = record and record.outcome == 'stopped' and run.stop or nil
end
if call('ZSCORE', lines, line) then result.released = release_next() end
return reply(result)
