-- Names the group of each of some jobs.
-- Uses: states
-- Input: jobs; only_enabled.
-- Reply: for each job its group key, '' if it was added alone, or false if it was not added or is
--   left out as disabled.
local function is_disabled(job)
  local state = read_state(call('HGET', jobs, job))
  return state and state.timing:find('^off:')
end

local owners = call_with('HMGET', base .. 'owners', input.jobs)
for i, job in ipairs(input.jobs) do
  owners[i] = owners[i] or call('HEXISTS', base .. 'specs', job) == 1 and ''
  if input.only_enabled and is_disabled(job) then owners[i] = false end
end
return reply(owners)
