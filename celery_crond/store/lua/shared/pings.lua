-- What the monitor of a job with `ping` is told.
-- Uses: outboxes, history
local Ping = {}

function Ping.start(job, run)
  run.start_ping = run.start_ping or Outbox.post('ping:' .. job, {'"start"'})
end

-- A run that only found its lock busy has not started, and its ping has most likely not left yet.
function Ping.withdraw_start(job, run)
  if run.start_ping then call('XDEL', base .. 'outbox:ping:' .. job, run.start_ping) end
  run.start_ping = nil
end

function Ping.finish(job, run, outcome)
  if outcome == 'succeeded' then
    Outbox.post('ping:' .. job, {'"success"'})
  elseif IS_FAILURE[outcome] then
    Outbox.post('ping:' .. job, {'"fail"'})
  elseif outcome == 'skipped' then
    Ping.withdraw_start(job, run)
  end
end
