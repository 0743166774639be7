-- Notes the jobs that a beat could not move on. Each stays noted until its next record.
-- Uses: history
-- Input: jobs.
for _, job in ipairs(input.jobs) do call('ZADD', held_up, 'NX', now, job) end
return reply(true)
