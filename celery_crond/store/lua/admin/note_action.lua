-- Records what an operator has done. It can be repeated.
-- Uses: actions
-- Input: action, an `ActionRecord` of store/records.py.
local job = input.action.job
local newest = parse(call('LINDEX', base .. 'actions', 0))
if newest and newest.id == input.action.id then return reply(true) end
stamp_format()
note_action('actions', input.action)
if job then note_action('actions:' .. job, input.action) end
return reply(true)
