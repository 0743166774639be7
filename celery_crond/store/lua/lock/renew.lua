-- A keeper's heartbeat: renews its worker's marker and leases, and clears away expired ones.
-- Uses: registry, locks
-- Input: worker; locks, each {name, value, fence, lease}; retake, to write those again that the
--   store has forgotten; leaving, to remove the marker.
-- Reply: for each lock 'held', 'forgotten' (free, and not retaken), 'retaken' or 'lost'.
local SAMPLE = 10
-- First, as a full Redis lets a script that begins by deleting go on. A renewal adds no memory.
call('ZREMRANGEBYSCORE', evicted, '-inf', now)

local answers = {}
for i, own in ipairs(input.locks) do
  local lock = read_lock(call('HGET', locks, own.name))
  -- An earlier holder is there only if the store has gone back in time.
  local is_taken = lock and lock.expires > now and tonumber(lock.fence) > tonumber(own.fence)
  if lock and lock.value == own.value then
    answers[i] = 'held'
  elseif is_taken or call('ZSCORE', evicted, own.value) then
    answers[i] = 'lost'
  else
    answers[i] = input.retake and 'retaken' or 'forgotten'
  end
  if answers[i] == 'held' or answers[i] == 'retaken' then
    write_lock(own.name, own.lease, own.fence, own.value)
  end
end
if input.leaving then
  call('HDEL', hosts, input.worker.id)
  call('ZREM', base .. 'heartbeats', input.worker.id)
  call('ZREM', base .. 'runners', input.worker.id)
else
  mark_worker(input.worker)
end

local function prune(key, read)
  local sample = call('HRANDFIELD', key, SAMPLE, 'WITHVALUES')
  for i = 1, #sample, 2 do
    local found = read(sample[i + 1])
    if not found or found.expires <= now then call('HDEL', key, sample[i]) end
  end
end
prune(locks, read_lock)
prune(hosts, parse)
return reply(answers)
