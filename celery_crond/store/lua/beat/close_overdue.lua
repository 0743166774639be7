-- Ends the attempts whose worker is gone, and names the runs whose message may be.
-- Uses: registry, states, history, runs, recovery, parking, locks, waiters, line, attempts,
--   serving, host_runs
-- Input: limit; is_standing, false for a single pass, before which a silence is no outage.
-- Reply: now; closed, each [job, key, outcome, reason]; late, each [job, key, run]; more.
local EXPIRY_SLACK = 2000
local closed, late = {}, {}

-- Each of these gives the time of the next look, unless the run needs none.
local function check_running(job, key, run)
  local presence, marker = find_worker(run.worker, run.host_ttl)
  if presence == 'present' then return marker.expires end
  if presence == 'unsettled' then return now + math.floor(host_ttl / 4) end
  local ending = {outcome = 'lost', reason = 'worker_lost', died = true}
  if not end_attempt(job, key, run, ending) then
    table.insert(closed, {job, key, ending.outcome, ending.reason})
  end
end

local function check_queued(job, key, run)
  local state = read_state(call('HGET', jobs, job))
  local hostless_key = ' ' .. key:match('^[^@]*') .. ' '
  local is_pending = state and (' ' .. state.pending .. ' '):find(hostless_key, 1, true)
  if is_pending or run.unconfirmed then return now + host_ttl end  -- A beat will send it again.
  local ending = close_if_host_is_gone(job, key, run)
  if ending then
    table.insert(closed, {job, key, ending.outcome, ending.reason})
    return nil
  end
  if run.expires and now >= run.expires + EXPIRY_SLACK then
    give_up(job, key, run, {outcome = 'expired', reason = 'expired'})
    table.insert(closed, {job, key, 'expired', 'expired'})
    return nil
  end
  -- After an outage, workers get time to come back with the messages that they put aside.
  local reachable_since = input.is_standing and note_contact() or 0
  local late_at = math.max(run.due or run.sent, reachable_since) + host_ttl
  if late_at <= now then
    run.attempts = nil
    table.insert(late, {job, key, run})
  end
  local look_at = late_at > now and late_at or now + host_ttl
  return math.min(look_at, (run.expires or NEVER) + EXPIRY_SLACK)
end

local fields = call('ZRANGEBYSCORE', watch, '-inf', now, 'LIMIT', 0, input.limit)
for _, field in ipairs(fields) do
  local job, key = split_run_field(field)
  local run = load_run(job, key)
  if not run then
    run = {state = SENT, sent = now}  -- Its record is damaged.
    give_up(job, key, run, {outcome = 'lost', reason = 'never_arrived'})
    table.insert(closed, {job, key, 'lost', 'never_arrived'})
  else
    local later = (run.state == RUNNING and check_running or check_queued)(job, key, run)
    if later then call('ZADD', watch, later, field) end
  end
end
return reply({now = now, closed = closed, late = late, more = #fields == input.limit})
