-- Has running runs end as stopped, unless they succeed first.
-- Uses: history, runs, stops
-- Input: job, keys; stop, with reason and by; interrupts, false if the caller stops them itself.
-- Reply: stopped, and deaf: the keys of runs on workers of release 0.1.0, which take no such order.
local result = {stopped = {}, deaf = {}}
for _, key in ipairs(input.keys) do
  local run = load_run(input.job, key)
  if run and run.state == RUNNING and not run.retry_delay then  -- Only later releases write it.
    table.insert(result.deaf, key)
  elseif run and run.state == RUNNING then
    run.stop = run.stop or input.stop
    update_run(input.job, key, run)
    if input.interrupts then request_stop(run.worker, run.token) end
    table.insert(result.stopped, key)
  end
end
return reply(result)
