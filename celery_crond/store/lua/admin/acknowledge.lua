-- Ends the report that the store has lost jobs which were added at run time.
-- Reply: how many it had lost.
local lost = tonumber(call('HGET', meta, 'added_lost')) or 0
call('HDEL', meta, 'added_lost', 'added_lost_at')
return reply(lost)
