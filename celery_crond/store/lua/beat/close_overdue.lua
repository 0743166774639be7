-- Closes runs whose message or worker is gone, and puts off the others.
-- Uses: registry, states, history, runs
-- Input: limit.
-- Reply: closed, each [job, key, outcome, reason]; more.
local EXPIRY_SLACK, LONGEST_WAIT = 2000, 3600000

-- Each of these gives the time of the next look, or nil and how the run ended.
local function judge_running(run)
  local presence, marker = find_worker(run.worker, run.host_ttl)
  if presence == 'absent' then return nil, {outcome = 'lost', reason = 'worker_lost'} end
  return marker and marker.expires or now + math.floor(host_ttl / 4)
end

local function judge_queued(job, key, run)
  local since = run.due or run.sent
  local age = now - since
  local later = now + math.min(math.max(age, host_ttl), LONGEST_WAIT)
  local state = read_state(call('HGET', jobs, job))
  if age < DAY and state and (' ' .. state.pending .. ' '):find(' ' .. key .. ' ', 1, true) then
    return later
  end
  if run.expires and now >= run.expires + EXPIRY_SLACK then
    return nil, {outcome = 'expired', reason = 'expired'}
  end
  if age >= DAY or age >= host_ttl and (load_stats(job).newest_done or 0) > since then
    return nil, {outcome = 'lost', reason = 'never_arrived'}
  end
  return math.min(later, (run.expires or NEVER) + EXPIRY_SLACK)
end

local closed = {}
local fields = call('ZRANGEBYSCORE', watch, '-inf', now, 'LIMIT', 0, input.limit)
for _, field in ipairs(fields) do
  local key, job = field:match('^(%S+) (.*)$')
  local run = load_run(job, key) or {state = 'sent', sent = 0}
  local later, ending
  if run.state == 'running' then
    later, ending = judge_running(run)
  else
    later, ending = judge_queued(job, key, run)
  end
  if later then
    call('ZADD', watch, later, field)
  else
    table.insert(closed, {job, key, ending.outcome, ending.reason})
    give_up(job, key, run, ending)
  end
end
return reply({closed = closed, more = #fields == input.limit})
