-- Frees a lock if it has this value.
-- Uses: locks, turns
-- Input: name, value; evict, so that the value can never take the lock again; turn, of the run
--   that held it.
-- Reply: whether it was freed.
local lock = read_lock(call('HGET', locks, input.name))
local is_own = lock ~= nil and lock.value == input.value
-- First, as a full Redis lets a script that begins by deleting go on.
if is_own then call('HDEL', locks, input.name) end
if input.turn then note_turn(input.turn) end
if input.evict then call('ZADD', evicted, now + DAY, input.value) end
return reply(is_own)
