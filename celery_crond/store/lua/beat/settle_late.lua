-- Acts on runs whose messages are late, unless they have moved on since the beat looked.
-- Uses: registry, states, history, runs, recovery, parking, locks, waiters, line, attempts
-- Input: runs, each with job, key, state and since, as the beat saw them, and one of: resend;
--   ending, with may_retry; look_again_in.
-- Reply: the numbers of the runs that are sent again or closed.
local LONGEST_WAIT = 3600000
local done = {}

local function settle(job, key, run, late)
  if late.resend then
    run.state, run.unconfirmed, run.resends = SENT, true, (run.resends or 0) + 1
    update_run(job, key, run)
    call('ZADD', to_send, now, run_field(job, key))
    return true
  elseif late.ending and late.may_retry and may_retry(run, late.ending) then
    run.started, run.host, run.pid = nil, nil, nil
    retry_later(job, key, run, late.ending)
  elseif late.ending then
    give_up(job, key, run, late.ending)
    return true
  else
    local look_at = now + math.min(late.look_again_in, LONGEST_WAIT)
    call('ZADD', watch, math.min(look_at, run.expires or NEVER), run_field(job, key))
  end
end

for i, late in ipairs(input.runs) do
  local run = load_run(late.job, late.key)
  local is_unchanged = run and run.state == late.state and (run.due or run.sent) == late.since
  if is_unchanged and not run.unconfirmed and settle(late.job, late.key, run, late) then
    table.insert(done, i)
  end
end
return reply(done)
