-- What the death of an attempt's process means for its run. It changes nothing.
-- Uses: registry, states, history, runs, recovery, parking, locks, waiters, line, attempts
-- Input: job, key, attempt.
-- Reply: is_recorded, which is false until the keeper has told the store; ending, with outcome,
--   reason and by, unless the run goes on.
local LOSS = {outcome = 'lost', reason = 'worker_died'}
-- Any other outcome is that of a later attempt.
local CAN_END_A_DEATH = {lost = true, timed_out = true, stopped = true}

local run = load_run(input.job, input.key)
local is_recorded = not (run and run.state == RUNNING and run.attempt == input.attempt)
local ending
if not run then
  ending = find_recorded(input.job, input.key) or LOSS
elseif not is_recorded and run.stop then
  ending = {outcome = 'stopped', reason = run.stop.reason, by = run.stop.by}
elseif not is_recorded and not may_retry(run, LOSS) then
  ending = LOSS
end
if not (ending and CAN_END_A_DEATH[ending.outcome]) then
  return reply({is_recorded = is_recorded})
end
return reply({
  is_recorded = is_recorded,
  ending = {outcome = ending.outcome, reason = ending.reason, by = ending.by},
})
