-- The gate: lets each attempt of a run start once, and in its turn.
-- Uses: registry, states, history, runs, recovery, parking, locks, waiters, line, attempts,
--   families, turns
-- Input: delivery and arrival, a `Delivery` and an `Arrival` of store/runs.py; worker, pid.
-- Reply: decision; with 'admit' also the other fields of an `Admission`.
--
-- During a roll call every message is requeued. Otherwise the first row that fits decides. If the
-- run is open, or was given up:
--
--   This message                   The task    The run                          Decision
--   -----------------------------  ----------  -------------------------------  --------
--   is this very call, repeated                                                 admit
--   was admitted, and not told so                                               admit
--                                              is being stopped                 drop
--   is a first or a later attempt                                               admit
--   is an earlier attempt                                                       drop
--   is the same attempt again      acks early                                   drop
--   is the same attempt again      acks late   has failed three times           drop
--   is the same attempt again      acks late   runs on a worker that is gone    admit
--   is the same attempt again      acks late   runs on one that may be alive    requeue
--   is the same attempt again      acks late   lost its process                 admit
--   is the same attempt again      acks late   has sent its next attempt        drop
--
-- The store keeps no list of finished runs. If the run is neither open nor given up:
--
--   It left a mark in `strays` when this try started                            drop
--   It is a task's retry, which no checkpoint vouches for                       admit
--   A beat claimed it in this epoch, and the checkpoint covers it: it is over   drop
--   History has it, and not as 'never_arrived'                                  drop
--   Otherwise the store has forgotten it                                        admit
--
-- The checkpoint does not cover slots up to `forgotten_until`, as the store has had to drop runs
-- of that time that were given up and may yet arrive.
--
-- A run that would be admitted is parked instead if it takes turns and an earlier one goes first.
local ADMIT, DROP, REQUEUE, PARK = 'admit', 'drop', 'requeue', 'park'
local BEAT_SILENCE = 5000

local delivery, arrival = input.delivery, input.arrival
local job, key = delivery.job, delivery.key

local function has_lost_its_process(run)
  return run.state == DEAD or run.state == PARKED and run.was_lost and not run.is_released
end

local function is_unheard_admission(run)
  for _, token in ipairs(arrival.abandoned_tokens) do
    if run.token == token then return run.state == RUNNING or has_lost_its_process(run) end
  end
  return false
end

local function decide_known(run)
  if run.token == delivery.token or is_unheard_admission(run) then return ADMIT end
  if run.stop then return DROP end
  if delivery.attempt > (run.attempt or -1) then return ADMIT end
  if delivery.attempt < run.attempt or not delivery.acks_late then return DROP end
  if (run.failures or 0) - (run.was_lost and 1 or 0) >= RETRIES_OF_ACKS_LATE then return DROP end
  if run.state == RUNNING then
    return find_worker(run.worker, run.host_ttl) == 'absent' and ADMIT or REQUEUE
  end
  return has_lost_its_process(run) and ADMIT or DROP
end

-- The checkpoint can't vouch for these once they are closed.
local function needs_stray_mark(run)
  local epoch, epoch_since = unpack(call('HMGET', meta, 'epoch', 'epoch_since'))
  return not run or delivery.is_unclaimed or delivery.retries > 0 or delivery.epoch ~= epoch
    or slot_of(key) <= (tonumber(epoch_since) or 0)
end

-- The attempt before this one may never get to say how it ended.
local function note_overtaken_attempt(run, retracted)
  if run.state ~= RUNNING and run.state ~= DEAD then return end
  if run.token == delivery.token or is_unheard_admission(run) then return end
  if run.state == DEAD or delivery.attempt == run.attempt then
    note_failure(run, retracted or {outcome = 'lost', reason = 'worker_lost'})
  elseif delivery.retries > (run.retries or 0) then
    note_attempt(run, {outcome = 'failed', reason = 'retrying'})
  end
end

local function note_arrival(run, stats)
  if not has_reached_gate(run) and not run.is_released then
    run.countdown = run.due and run.due - run.sent
  end
  run.takes_turns, run.waits_its_turn = arrival.takes_turns or nil, arrival.waits_its_turn or nil
  run.stays_in_broker, run.is_on_time = arrival.stays_in_broker or nil, not arrival.late or nil
  run.shape = arrival.shape or run.shape
  -- From this a beat knows to park the job's later runs at once, without sending them first.
  if run.waits_its_turn and not run.stays_in_broker and stats.takes_turns ~= run.takes_turns then
    stats.takes_turns = run.takes_turns
    save_stats(job, stats)
  end
end

-- The buckets are `DELAY_BUCKETS` of store/totals.py.
local function count_delay(delay)
  local bucket = 'more'
  for _, most in ipairs({3600000, 900000, 300000, 60000, 15000, 5000, 1000, 250}) do
    if delay <= most then bucket = most end
  end
  call('HINCRBY', base .. 'delays', bucket, 1)
  call('HINCRBY', base .. 'delays', 'sum', delay)
end

if is_on_hold() then return reply({decision = REQUEUE}) end
local run, given_up_text = find_run(job, key)
local decision = run and decide_known(run) or is_over(delivery) and DROP or ADMIT
-- A queue is first in, first out, so this shows that its earlier messages have left it.
local sent_at = arrival.sent_at or run and run.sent
if sent_at and arrival.lane then call('ZADD', base .. 'lanes', 'GT', sent_at, arrival.lane) end
if decision ~= ADMIT then return reply({decision = decision}) end

mark_worker(input.worker)
if arrival.replaces then drop_run(job, arrival.replaces) end
if needs_stray_mark(run) then mark_stray(job, key, delivery.retries) end
local stats = load_stats(job)
run = run or {state = SENT, sent = now}
note_overtaken_attempt(run, given_up_text and revive(job, key, run, given_up_text))
note_arrival(run, stats)
if run.takes_turns and run.token ~= delivery.token and is_behind(job, key, run) then
  join_line(job, key, run)
  return reply({decision = PARK})
end

if arrival.due_at and not run.attempt then count_delay(math.max(now - arrival.due_at, 0)) end
if delivery.is_pinged then Ping.start(job, run) end
begin_attempt(delivery, run, input.worker, input.pid)
local turn = load_last_turn(job, key, stats)
return reply({
  decision = ADMIT, countdown = run.countdown, waiting_since = run.waiting_since,
  is_retry = run.attempted ~= nil or delivery.retries > 0,
  ended_at = turn.ended_key ~= key and turn.ended_at or 0,
  family_lock = arrival.is_crontab_line and find_family_lock(job) or nil,
  has_beat = now - (tonumber(call('HGET', meta, 'standing_at')) or 0) < BEAT_SILENCE,
})
