-- The attempts of a run: how one begins, and what its end means for the run.
-- A `delivery` is a `Delivery` of store/runs.py.
local RETRIES_OF_ACKS_LATE, LONGEST_RETRY_DELAY = 3, 600000
local MOST_ATTEMPTS_KEPT, LONGEST_ATTEMPT_TEXT, LONGEST_OUTPUT = 20, 2000, 8192
local OUTPUT_KEPT = 60000

-- Of a run that is neither open nor given up. The table in run/admit.lua explains it.
local function is_over(delivery)
  local job, key, slot = delivery.job, delivery.key, slot_of(delivery.key)
  if call('ZSCORE', strays, stray_mark(job, key, delivery.retries)) then return true end
  if delivery.retries > 0 then return false end
  if not delivery.is_unclaimed and delivery.epoch == call('HGET', meta, 'epoch') then
    local state = read_state(call('HGET', jobs, job))
    local forgotten_until = load_stats(job).forgotten_until or -NEVER
    if state and slot <= state.checkpoint and slot > forgotten_until then return true end
  end
  local recorded = find_recorded(job, key)
  return recorded ~= nil and recorded.reason ~= 'never_arrived'
end

local function begin_attempt(delivery, run, worker, pid)
  run.state, run.started, run.attempt, run.token = RUNNING, now, delivery.attempt, delivery.token
  run.worker, run.host, run.pid, run.host_ttl = worker.id, worker.host, pid, host_ttl
  run.retries = delivery.retries > 0 and delivery.retries or nil
  run.max_retries = delivery.max_retries > 0 and delivery.max_retries or nil
  run.retry_delay, run.acks_late = delivery.retry_delay, delivery.acks_late or nil
  run.is_pinged = delivery.is_pinged or nil
  run.due, run.reason, run.error, run.queue, run.lock, run.not_before = nil, nil, nil, nil, nil, nil
  run.unconfirmed, run.is_released, run.was_lost, run.resends = nil, nil, nil, nil
  save_run(delivery.job, delivery.key, run, now + host_ttl)
  unqueue(delivery.job, delivery.key)
end

-- Adds the run's attempt to its earlier ones, as another will follow.
local function note_attempt(run, ending)
  run.attempts, run.attempted = run.attempts or {}, (run.attempted or 0) + 1
  table.insert(run.attempts, {
    outcome = ending.outcome, reason = ending.reason, error = ending.error,
    started = run.started, ended = ending.ended or now, host = run.host, pid = run.pid,
    exit_code = ending.exit_code, signal = ending.signal,
    traceback = tail(ending.traceback, LONGEST_ATTEMPT_TEXT),
    output = tail(ending.output, LONGEST_ATTEMPT_TEXT),
  })
  if #run.attempts > MOST_ATTEMPTS_KEPT then table.remove(run.attempts, 1) end
end

local function note_failure(run, ending)
  note_attempt(run, ending)
  run.failures = (run.failures or 0) + 1
end

local function may_retry(run, ending)
  if not IS_FAILURE[ending.outcome] or ending.reason == 'store_reset' then return false end
  local granted = run.acks_late and ending.outcome == 'lost' and RETRIES_OF_ACKS_LATE or 0
  return (run.failures or 0) < math.max(run.max_retries or 0, granted)
end

local function retry_later(job, key, run, ending, was_lost)
  local longest = math.max(LONGEST_RETRY_DELAY, run.retry_delay)
  local delay = math.min(run.retry_delay * 2 ^ (run.failures or 0), longest)
  note_failure(run, ending)
  run.error, run.was_lost = ending.error, was_lost
  run.expires, run.waiting_since, run.stays_in_broker = nil, nil, nil
  park_until(job, key, run, now + delay)
  call('ZADD', lines, 'XX', now, line_of(job, key))
end

-- A process that was killed could not hand in its command's output, but may have shown some.
local function collect_output(run, ending)
  local live = base .. 'output:' .. (run.token or '')
  if call('PEXPIRE', live, OUTPUT_KEPT) == 1 then
    ending.output = ending.output or tail(call('HGET', live, 'text'), LONGEST_OUTPUT)
  end
end

-- `mail` is a `Mail` of runs/ending.py. Each address waits alone, so that a bad one stops no other.
local function post_mail(mail)
  if not Outbox.is_delivered('mail') then return end
  local text = cjson.encode({sender = mail.sender, subject = mail.subject, body = mail.body})
  for _, address in ipairs(mail.recipients) do Outbox.post('mail:' .. address, {text}) end
end

-- Returns whether the run is tried again. If not, `ending` is now its record.
local function end_attempt(job, key, run, ending)
  local died = ending.died
  if ending.mail then post_mail(ending.mail) end
  ending.died, ending.mail = nil, nil
  collect_output(run, ending)
  if run.stop and ending.outcome ~= 'succeeded' then
    ending.outcome, ending.reason, ending.by = 'stopped', run.stop.reason, run.stop.by
    ending.error, ending.traceback = nil, nil
    close_for_good(job, key, run, ending)
  elseif may_retry(run, ending) then
    retry_later(job, key, run, ending, died)
    return true
  elseif died then
    give_up(job, key, run, ending)
  else
    close_run(job, key, run, ending)
  end
  return false
end

-- `next_attempt` is a `NextAttempt` of runs/ending.py.
local function await_next_attempt(job, key, run, next_attempt)
  if next_attempt.state == PARKED then
    if not run.attempted then Ping.withdraw_start(job, run) end
    run.lock, run.waiting_since = next_attempt.lock, next_attempt.waiting_since or now
    run.not_before = not run.lock and now + next_attempt.wait or nil
    return join_line(job, key, run)
  end
  if next_attempt.state == RETRYING and next_attempt.reason ~= 'replacing' then
    note_attempt(run, {outcome = 'failed', reason = 'retrying', error = next_attempt.error})
  end
  run.state, run.due, run.queue = next_attempt.state, now + next_attempt.wait, next_attempt.queue
  run.reason, run.error = next_attempt.reason, next_attempt.error
  if next_attempt.has_same_number then run.attempt = run.attempt - 1 end
  if next_attempt.is_withdrawal then run.started, run.host, run.pid = nil, nil, nil end
  save_run(job, key, run, math.min(run.due + host_ttl, run.expires or NEVER))
  call('ZADD', lines, 'XX', now, line_of(job, key))
end

-- `result` has `ending` or `next`. Returns the run's record, if this closed it.
local function apply_result(job, key, run, result)
  if result.next and not run.stop then
    await_next_attempt(job, key, run, result.next)
    return nil
  end
  local ending = result.ending or {}
  return not end_attempt(job, key, run, ending) and ending or nil
end

-- For an attempt that the gate admitted before the store lost data. Returns its run.
local function restore_attempt(delivery, run, given_up_text, worker, pid)
  local job, key = delivery.job, delivery.key
  stamp_format()
  if given_up_text then revive(job, key, run, given_up_text) end
  run = run or {sent = now}
  mark_stray(job, key, 0)
  mark_stray(job, key, delivery.retries)
  begin_attempt(delivery, run, worker, pid)
  run.is_recalled = true  -- Its start is not known, so `started` is only when the store heard of it.
  return run
end

local function is_unknown_attempt(delivery, run)
  return run.token ~= delivery.token and (run.attempt or -1) < delivery.attempt
end

local function has_run(delivery, run)
  return run.token == delivery.token and (run.state == RUNNING or run.state == DEAD)
end
