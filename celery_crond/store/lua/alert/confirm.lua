-- Removes what was delivered from a leased outbox, and passes it on to other outboxes.
-- Uses: outboxes
-- Input: outbox, token; last, the id of the last text that was delivered; dropped, how many dropped
--   texts were accounted for; forward, each [outbox, texts]; rested_at and quiet_until, a `Pace` of
--   store/outboxes.py.
-- Reply: whether the caller still had the lease.
local key, state = base .. 'outbox:' .. input.outbox, Outbox.load(input.outbox)
if state.token ~= input.token then return reply(false) end
if state.confirmed == input.last then return reply(true) end  -- The call is repeated.

for _, forward in ipairs(input.forward) do Outbox.post(forward[1], forward[2]) end
call('XTRIM', key, 'MINID', input.last)
call('XDEL', key, input.last)
state.confirmed, state.dropped = input.last, math.max((state.dropped or 0) - input.dropped, 0)
state.rested_at, state.quiet_until = input.rested_at, input.quiet_until
state.error, state.failing_since, state.retry_at = nil, nil, nil
Outbox.save(input.outbox, state)
return reply(true)
