-- Disables crontab lines that an edit has removed, so that one which comes back starts from then.
-- Uses: beats, states, families
-- Input: jobs.
-- Reply: the names in the families that no live beat has any line of.
local live, withdrawn = live_rosters(), {}

local function is_still_declared(family)
  for _, member in ipairs(family.members) do
    if is_configured(member, live) then return true end
  end
  return false
end

local function disable(job)
  local checkpoint, anchor, rest = (call('HGET', jobs, job) or ''):match('^(%S+) %S+ (%S+) (.*)$')
  if checkpoint and rest:sub(1, 4) ~= 'off:' then
    call('HSET', jobs, job, checkpoint .. ' ' .. NEVER .. ' ' .. anchor .. ' off:' .. rest)
  end
end

for _, job in ipairs(input.jobs) do
  local family = load_family(job)
  if family and not is_still_declared(family) then
    disable(family.name)
    for _, member in ipairs(family.members) do table.insert(withdrawn, member) end
  end
end
return reply(withdrawn)
