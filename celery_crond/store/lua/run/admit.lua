-- The gate: lets each attempt of a run start once.
-- Uses: registry, states, history, runs
-- Input: job, key, epoch, is_unclaimed (by any beat), waits_its_turn; attempt, retries and token,
--   which name this delivery; worker, pid, acks_late; replaces, the key of a broadcast run that
--   this worker's own copy stands for.
-- Reply: decision; with 'admit' also ended_at, ahead and pace.
--
-- The first row that fits decides. If the run is open, or was given up:
--
--   This message                   The task    The run                          Decision
--   -----------------------------  ----------  -------------------------------  --------
--   is this very call, repeated                                                 admit
--   is a first or a later attempt                                               admit
--   is an earlier attempt                                                       drop
--   is the same attempt again      acks early                                   drop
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
local ADMIT, DROP, REQUEUE = 'admit', 'drop', 'requeue'
-- How many earlier runs are looked at, and for how long one that has not come holds up this one.
local MOST_LOOKED_AT, LONGEST_AWAITED = 20, 10000

local job, key = input.job, input.key
local slot, stats = slot_of(key), load_stats(job)
local mark = stray_mark(job, key, input.retries)
local epoch, epoch_since = unpack(call('HMGET', meta, 'epoch', 'epoch_since'))

local function decide_known(run)
  if run.token == input.token or input.attempt > (run.attempt or -1) then return ADMIT end
  if input.attempt < run.attempt or not input.acks_late then return DROP end
  if run.state == RUNNING then
    return find_worker(run.worker, run.host_ttl) == 'absent' and ADMIT or REQUEUE
  end
  return run.state == DEAD and ADMIT or DROP
end

local function is_covered_by_checkpoint()
  if input.is_unclaimed or input.epoch ~= epoch then return false end
  local state = read_state(call('HGET', jobs, job))
  return state and slot <= state.checkpoint and slot > (stats.forgotten_until or -NEVER)
end

local function decide_unknown()
  if call('ZSCORE', strays, mark) then return DROP end
  if input.retries > 0 then return ADMIT end
  if is_covered_by_checkpoint() then return DROP end
  local recorded = find_recorded(job, key)
  return recorded and recorded.reason ~= 'never_arrived' and DROP or ADMIT
end

local function goes_first(run)
  if run.state == RUNNING then return true end
  return run.state ~= RETRYING and now < (run.due or run.sent) + LONGEST_AWAITED
end

-- How many earlier runs this one should let go first. One that stays away holds up no one.
local function count_ahead()
  local open, before = base .. 'open:' .. job, '(' .. slot
  local nearest = call('ZREVRANGEBYSCORE', open, before, '-inf', 'LIMIT', 0, MOST_LOOKED_AT)
  for _, other_key in ipairs(nearest) do
    local other = load_run(job, other_key)
    if other and goes_first(other) then return call('ZCOUNT', open, '-inf', before) end
  end
  return 0
end

local run, given_up_text = find_run(job, key)
local decision = run and decide_known(run) or decide_unknown()
if decision ~= ADMIT then return reply({decision = decision}) end

mark_worker(input.worker)
if given_up_text then revive(job, key, given_up_text) end
if input.replaces then drop_run(job, input.replaces) end
-- The checkpoint can't vouch for these once they are closed, so each leaves a mark for a day.
if not run or input.is_unclaimed or input.retries > 0 or input.epoch ~= epoch
    or slot <= (tonumber(epoch_since) or 0) then
  call('ZADD', strays, now + DAY, mark)
end
save_run(job, key, {
  state = RUNNING, sent = run and run.sent or now, started = now, attempt = input.attempt,
  retries = input.retries > 0 and input.retries or nil, token = input.token,
  worker = input.worker.id, host = input.worker.host, pid = input.pid, host_ttl = host_ttl,
}, now + host_ttl)
return reply({
  decision = decision, ahead = input.waits_its_turn and count_ahead() or 0,
  pace = math.max(stats.pace or 0, now - (stats.turn_at or now)),
  ended_at = stats.ended_key ~= key and stats.ended_at or 0,
})
