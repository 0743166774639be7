-- Records how an admitted attempt ended. Safe to repeat, and to call late.
-- Uses: history, runs
-- Input: job, key, token, and one of: ending (the outcome and its details; `died` if its process
--   did); next ({state, wait, ...} when another attempt follows, `again` if it has the same number).
local job, key, ending = input.job, input.key, input.ending
local run, overdue = load_run(job, key), nil
if not run then run, overdue = find_overdue(job, key) end
if run and (run.token ~= input.token or run.state ~= 'running' and run.state ~= 'dead') then
  return reply({})
end
local died = ending and ending.died
if not run and (not ending or died or find_recorded(job, key)) then return reply({}) end
stamp_format()
if overdue then revive(job, key, overdue) end
if not run then
  run = {}
  call('ZADD', strays, now + DAY, '0 ' .. run_field(job, key))
end

if input.next then
  run.state, run.due, run.error = input.next.state, now + input.next.wait, input.next.error
  run.reason = input.next.reason
  if input.next.again then run.attempt = run.attempt - 1 end
  save_run(job, key, run, run.due + host_ttl)
elseif died then
  ending.died = nil
  give_up(job, key, run, ending)
else
  local stats = load_stats(job)
  stats.newest_done = math.max(stats.newest_done or 0, run.sent or 0)
  close_run(job, key, run, ending, stats)
end
return reply({})
