-- Gives a group to one sync, so that an older one which is still under way can write no more.
-- Uses: added
-- Input: group, token; read_at, when the sync's entries were read; epoch, from a beat.
-- Reply: is_superseded; or previous_read_at, if the group has been synced before.
local previous = tonumber((call('HGET', groups, input.group) or ''):match('^%d+'))
-- A time that is still to come was written before the clock was set back.
local is_older = previous and input.read_at < previous and previous <= now
local has_lost_data = input.epoch and call('HGET', meta, 'epoch') ~= input.epoch
if is_older or has_lost_data then return reply({is_superseded = true}) end

stamp_format()
call('HSET', groups, input.group, input.read_at .. ' ' .. input.token)
if is_source(input.group) then call('HSETNX', sources, input.group:sub(8), '{}') end
return reply({previous_read_at = previous})
