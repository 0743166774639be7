-- Reads a lock.
-- Uses: locks
-- Input: name.
-- Reply: its value, or false.
local lock = read_lock(call('HGET', locks, input.name))
return reply(lock ~= nil and lock.expires > now and lock.value)
