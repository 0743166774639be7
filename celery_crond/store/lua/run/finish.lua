-- Records how an admitted attempt ended. Safe to repeat, and to call late.
-- Uses: history, runs
-- Input: job, key, token, and either ending or next: an `Ending` or a `NextAttempt` of
--   runs/ending.py.
local job, key, ending = input.job, input.key, input.ending
local run, given_up_text = find_run(job, key)
-- Another attempt has the run now, or this one was recorded already.
if run and (run.token ~= input.token or run.state ~= RUNNING and run.state ~= DEAD) then
  return reply({})
end
local died = ending and ending.died
-- Of a run that the store has forgotten, only a real ending is recorded, and only once.
if not run and (not ending or died or find_recorded(job, key)) then return reply({}) end
stamp_format()
if given_up_text then revive(job, key, given_up_text) end
if not run then
  run = {}
  call('ZADD', strays, now + DAY, stray_mark(job, key, 0))
end

if input.next then
  run.state, run.due, run.error = input.next.state, now + input.next.wait, input.next.error
  run.reason = input.next.reason
  if input.next.has_same_number then run.attempt = run.attempt - 1 end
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
