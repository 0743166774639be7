-- Closes open runs that are not running. Their messages are dropped when they arrive.
-- Uses: history, runs
-- Input: job, keys, ending; only_parked, to leave the runs that have a message.
-- Reply: how many it closed.
local dropped = 0
for _, key in ipairs(input.keys) do
  local run = load_run(input.job, key)
  if run and run.state ~= RUNNING and (run.state == PARKED or not input.only_parked) then
    run.started, run.host, run.pid = nil, nil, nil
    close_for_good(input.job, key, run, copy(input.ending))
    dropped = dropped + 1
  end
end
return reply(dropped)
