-- Closes open runs that are not running. Their messages are dropped when they arrive.
-- Uses: history, runs, recovery, parking, locks, waiters, line
-- Input: job; keys, the oldest slot first; ending; only_parked, to leave those with a message;
--   has_more, if another call follows.
-- Reply: how many it closed.
local job, history = input.job, base .. 'history:' .. input.job

local function suffix_of(key) return key:match('^%-?%d+(.*)$') end

-- Runs that never started share one record, so that a long line does not wipe out the history.
local function record_unstarted(key, run)
  local entry, newest = copy(input.ending), parse(call_on_job_key('LINDEX', history, 0))
  entry.key, entry.sent, entry.is_dropped = key, run.sent, true
  if newest and newest.is_dropped and newest.reason == entry.reason and newest.by == entry.by
      and suffix_of(newest.key) == suffix_of(key)
      and (newest.last or slot_of(newest.key)) < slot_of(key) then
    call('LPOP', history)
    entry.key, entry.last, entry.slots = newest.key, slot_of(key), (newest.slots or 1) + 1
  end
  add_to_history(job, entry, load_stats(job), 1)
end

local dropped, own_lines = 0, {}
for _, key in ipairs(input.keys) do
  local run = load_run(job, key)
  own_lines[line_of(job, key)] = true
  if run and run.state ~= RUNNING and (run.state == PARKED or not input.only_parked) then
    dropped = dropped + 1
    if run.attempts then
      run.started, run.host, run.pid = nil, nil, nil
      close_for_good(job, key, run, copy(input.ending))
    else
      bar_messages(job, key, run)
      drop_run(job, key)
      record_unstarted(key, run)
    end
  end
end
-- Otherwise the runs that the next call is to drop could start in the meantime.
for line in pairs(input.has_more and own_lines or {}) do halt_line(line) end
return reply(dropped)
