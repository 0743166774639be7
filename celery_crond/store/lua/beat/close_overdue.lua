-- Closes runs whose message or worker is gone, and puts off the others.
-- Uses: registry, states, history, runs
-- Input: limit.
-- Reply: closed, each [job, key, outcome, reason]; more.
local EXPIRY_SLACK, LONGEST_WAIT = 2000, 3600000

-- Each of these gives the time of the next look, or nil and how the run ended.
local function check_running(run)
  local presence, marker = find_worker(run.worker, run.host_ttl)
  if presence == 'absent' then return nil, {outcome = 'lost', reason = 'worker_lost'} end
  return marker and marker.expires or now + math.floor(host_ttl / 4)
end

local function check_queued(job, key, run)
  local since = run.due or run.sent
  local age = now - since
  local later = now + math.min(math.max(age, host_ttl), LONGEST_WAIT)
  local state = read_state(call('HGET', jobs, job))
  local is_unconfirmed = state and (' ' .. state.pending .. ' '):find(' ' .. key .. ' ', 1, true)
  if is_unconfirmed and age < DAY then return later end  -- A beat will send it again.
  if run.expires and now >= run.expires + EXPIRY_SLACK then
    return nil, {outcome = 'expired', reason = 'expired'}
  end
  local is_overtaken = age >= host_ttl and (load_stats(job).newest_done or 0) > since
  if is_overtaken or age >= DAY then
    return nil, {outcome = 'lost', reason = 'never_arrived'}
  end
  return math.min(later, (run.expires or NEVER) + EXPIRY_SLACK)
end

local closed = {}
local fields = call('ZRANGEBYSCORE', watch, '-inf', now, 'LIMIT', 0, input.limit)
for _, field in ipairs(fields) do
  local key, job = field:match('^(%S+) (.*)$')
  local run = load_run(job, key) or {state = SENT, sent = 0}
  local later, ending
  if run.state == RUNNING then
    later, ending = check_running(run)
  else
    later, ending = check_queued(job, key, run)
  end
  if later then
    call('ZADD', watch, later, field)
  else
    table.insert(closed, {job, key, ending.outcome, ending.reason})
    give_up(job, key, run, ending)
  end
end
return reply({closed = closed, more = #fields == input.limit})
