-- Names the group of each of some jobs.
-- Input: jobs.
-- Reply: for each job its group key, '' if it was added alone, or false if it was not added.
local owners = call_with('HMGET', base .. 'owners', input.jobs)
for i, job in ipairs(input.jobs) do
  owners[i] = owners[i] or call('HEXISTS', base .. 'specs', job) == 1 and ''
end
return reply(owners)
