-- Gives a waiter its place in a lock's line, or takes it out.
-- Uses: waiters
-- Input: name, waiter; since, when it first came; leaving; if_any, to join only if others wait.
-- Reply: since; ahead, how many come before it; wait, until it should come back. Or false.
local SHORTEST_TURN, LONGEST_WAIT_OF_THE_FIRST, LONGER_PER_PLACE = 20, 1000, 100
local LONGEST_WAIT = 600000

local name, waiter, since = input.name, input.waiter, input.since or now
local waiters, places = waiter_keys(name)
local moved_at, pace = unpack(call('HMGET', places, 'moved_at', 'pace'))
local stalled = now - (tonumber(moved_at) or now)
if input.leaving then
  if moved_at then call('HSET', places, 'moved_at', now, 'pace', stalled) end
  give_up_place(name, waiter)
  return reply({})
end

if input.if_any and not moved_at then return reply(false) end
stamp_format()
keep_place(name, waiter, since, now)
first_waiter(name)
local ahead = call('ZRANK', waiters, waiter)
-- Half of the time that those ahead should take, so that a long line is not polled.
local one_turn = math.max(tonumber(pace) or 0, stalled, SHORTEST_TURN)
local longest = math.min(LONGEST_WAIT_OF_THE_FIRST + ahead * LONGER_PER_PLACE, LONGEST_WAIT)
local wait = math.floor(math.min((ahead + 0.5) * one_turn / 2, longest))
keep_place(name, waiter, since, now + wait)
return reply({since = since, ahead = ahead, wait = wait})
