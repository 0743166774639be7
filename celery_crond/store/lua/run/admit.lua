-- The gate: lets each attempt of a run start once.
-- Uses: registry, states, history, runs
-- Input: job, key, epoch, manual, waits, attempt, retries, token, worker, pid, acks_late; replaces,
--   the key of a broadcast run that this worker's own copy stands for.
-- Reply: now and verdict: 'admitted' (with ended_at, ahead and pace), 'duplicate', or 'running' (a copy
--   of an attempt whose worker is not known to be dead).
local job, key = input.job, input.key
local slot, stats = slot_of(key), load_stats(job)
local stray = input.retries .. ' ' .. run_field(job, key)
local NEAREST, FRESH = 20, 10000
local known = call('HMGET', meta, 'epoch', 'epoch_since')

local function judge_known(run)
  if run.token == input.token or input.attempt > (run.attempt or -1) then return 'admitted' end
  if input.attempt < run.attempt or not input.acks_late then return 'duplicate' end
  if run.state == 'running' then
    return find_worker(run.worker, run.host_ttl) == 'absent' and 'admitted' or 'running'
  end
  return run.state == 'dead' and 'admitted' or 'duplicate'
end

-- A run that is not open has finished, unless the store can have forgotten it.
local function judge_unknown()
  if call('ZSCORE', strays, stray) then return 'duplicate' end
  if input.retries > 0 then return 'admitted' end
  local state = read_state(call('HGET', jobs, job))
  if not input.manual and known[1] == input.epoch and state and slot <= state.checkpoint
      and slot > (stats.forgotten_until or -NEVER) then
    return 'duplicate'
  end
  local entry = find_recorded(job, key)
  return entry and entry.reason ~= 'never_arrived' and 'duplicate' or 'admitted'
end

-- How many earlier runs this one should let go first. One that stays away holds up no one.
local function count_ahead()
  local open, before = base .. 'open:' .. job, '(' .. slot
  for _, other in ipairs(call('ZREVRANGEBYSCORE', open, before, '-inf', 'LIMIT', 0, NEAREST)) do
    local run = load_run(job, other)
    if run and (run.state == 'running'
        or run.state ~= 'retrying' and now < (run.due or run.sent) + FRESH) then
      return call('ZCOUNT', open, '-inf', before)
    end
  end
  return 0
end

local run, overdue = load_run(job, key), nil
if not run then run, overdue = find_overdue(job, key) end
local verdict = run and judge_known(run) or judge_unknown()
if verdict ~= 'admitted' then return reply({now = now, verdict = verdict}) end

mark_worker(input.worker)
if overdue then revive(job, key, overdue) end
if input.replaces then drop_run(job, input.replaces) end
-- The checkpoint can't vouch for these once they are closed, so each leaves a mark for a day.
if not run or input.manual or input.retries > 0 or input.epoch ~= known[1]
    or slot <= (tonumber(known[2]) or 0) then
  call('ZADD', strays, now + DAY, stray)
end
save_run(job, key, {
  state = 'running', sent = run and run.sent or now, started = now, attempt = input.attempt,
  retries = input.retries > 0 and input.retries or nil, token = input.token,
  worker = input.worker.id, host = input.worker.host, pid = input.pid, host_ttl = host_ttl,
}, now + host_ttl)
return reply({
  now = now, verdict = verdict, ahead = input.waits and count_ahead() or 0,
  pace = math.max(stats.pace or 0, now - (stats.turn_at or now)),
  ended_at = stats.ended_key ~= key and stats.ended_at or 0,
})
