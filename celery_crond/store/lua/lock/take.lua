-- Takes a lock. Safe to repeat with the same value.
-- Uses: registry, locks, turns, recovery
-- Input: name, value; lease; worker; turn, of the run that takes it.
-- Reply: fence (as text) and piled_up; or on_hold; or false.
local function grant(fence)
  return reply({fence = fence, piled_up = input.turn ~= nil and note_turn(input.turn)})
end

local lock = read_lock(call('HGET', locks, input.name))
if lock and lock.expires > now then
  return lock.value == input.value and grant(lock.fence) or reply(false)
end
-- A call that was delayed until after its caller gave up must take nothing.
if call('ZSCORE', evicted, input.value) then return reply(false) end
-- The store may have forgotten a holder, whose keeper is about to take the lock again.
if is_on_hold() then return reply({on_hold = true}) end
if input.worker then mark_worker(input.worker) else stamp_format() end

-- Never behind the clock in microseconds, so that it grows even across an emptied store.
local last = tonumber(call('HGET', meta, 'fence')) or 0
local fence = string.format('%.0f', math.max(last + 1, clock[1] * 1000000 + clock[2]))
call('HSET', meta, 'fence', fence)
write_lock(input.name, input.lease, fence, input.value)
return grant(fence)
