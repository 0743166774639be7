-- Gives each of a host's @reboot jobs to one worker for this boot, and keeps that on record.
-- Input: boot, token, jobs, lifetime.
-- Reply: now, and jobs (those that this worker is to run).
stamp_format()
local key, won = base .. 'boot:' .. input.boot, {}
for _, job in ipairs(input.jobs) do
  call('HSETNX', key, job, input.token)
  local pause = parse(call('HGET', base .. 'paused', job))
  if call('HGET', key, job) == input.token and not (pause and not pause.resumed) then
    table.insert(won, job)
  end
end
call('PEXPIRE', key, input.lifetime)
return reply({now = now, jobs = won})
