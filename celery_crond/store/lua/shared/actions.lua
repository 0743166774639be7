-- Who did what, newest first: to each job under 'actions:JOB', and to the fleet under 'actions'.
local MOST_ACTIONS = 50

local function note_action(key, action)
  action.at = now
  call('LPUSH', base .. key, cjson.encode(action))
  call('LTRIM', base .. key, 0, MOST_ACTIONS - 1)
end
