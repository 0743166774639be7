-- Forgets a group that a sync has left with no jobs.
-- Uses: added
-- Input: group, token.
if not is_superseded(input.group, input.token) then
  call('HDEL', groups, input.group)
  call('DEL', base .. 'totals:' .. input.group)
end
return reply({})
