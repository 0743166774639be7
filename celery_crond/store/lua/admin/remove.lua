-- Removes a job that was added at run time. Its history stays until it is retired.
-- Uses: states, history, runs
-- Input: job.
-- Reply: whether there was such a job.
local job = input.job
if call('HDEL', base .. 'specs', job) == 0 then return reply(false) end
call('HDEL', base .. 'spellings', job:lower())
call('ZREM', base .. 'due:added', job)
if is_configured(job, call('ZRANGE', base .. 'rosters', 0, -1)) then return reply(true) end

local state = read_state(call('HGET', jobs, job))
for slot in (state and state.pending or ''):gmatch('%S+') do
  close_if_unstarted(job, slot, {outcome = 'skipped', reason = 'removed'})
end
call('HDEL', jobs, job)
if call('HDEL', base .. 'paused', job) == 1 then note_pauses_changed() end
call('ZADD', base .. 'undeclared', call('HGET', meta, 'uptime') or 0, job)
return reply(true)
