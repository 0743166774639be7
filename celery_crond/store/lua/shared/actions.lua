-- Who did what, newest first: to each job under 'actions:JOB', and to the fleet under 'actions'.
local MOST_ACTIONS = 50

local function note_action(key, action)
  action.at = now
  call('LPUSH', base .. key, cjson.encode(action))
  call('LTRIM', base .. key, 0, MOST_ACTIONS - 1)
end

local function forget_actions(job)
  if call('UNLINK', base .. 'actions:' .. job) == 0 then return end
  for _, text in ipairs(call('LRANGE', base .. 'actions', 0, -1)) do
    if (parse(text) or {}).job == job then call('LREM', base .. 'actions', 1, text) end
  end
end
