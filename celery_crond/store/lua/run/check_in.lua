-- A keeper asks whether any of its bodies must stop, and whether the store has lost data.
-- Uses: recovery, stops
-- Input: worker; seen, the time of its last check-in; answered, the last roll call that it has
--   answered; fetched, the tokens of the stops in the last reply; has_had_runs.
-- Reply: now and stops; with a roll call to answer, also roll_call and known_until.
local id, heartbeats = input.worker.id, base .. 'heartbeats'
call_with('SREM', stops_of(id), input.fetched)
stamp_format()
notice_restart()
local known_until = tonumber(call('ZSCORE', heartbeats, id)) or 0
-- A keeper that was silent for a day was removed on purpose.
if input.seen and known_until < input.seen and now - input.seen < DAY then note_loss(input.seen) end

local result = {now = now, stops = call('SRANDMEMBER', stops_of(id), 1000)}
local roll_call = tonumber(call('HGET', meta, 'roll_call'))
if roll_call and roll_call ~= input.answered then
  result.roll_call, result.known_until = roll_call, known_until
else
  call('ZADD', heartbeats, now, id)
  if input.has_had_runs then call('ZADD', runners, now, id) end
  -- A keeper that started since knows nothing of what its worker did before.
  if input.seen and roll_call and input.seen < roll_call then call('SREM', unheard, id) end
end
return reply(result)
