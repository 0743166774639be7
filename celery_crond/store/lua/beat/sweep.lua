-- Removes silent beats and their rosters. A job that no roster declares starts to age.
-- Uses: beats, states, outboxes
-- Input: limit.
-- Reply: more.
local delivered = {}
for id, beat in pairs(load_beats()) do
  for _, kind in ipairs(beat.delivers or {}) do delivered[kind] = true end
  if now - beat.seen > ROSTER_TTL then
    call('HDEL', beats, id)
    call('HSET', meta, 'swept_until', now - ROSTER_TTL)
  end
end

for _, kind in ipairs({'events', 'mail'}) do
  if not delivered[kind] then call('SADD', base .. 'undelivered', kind) end
end
-- Those that no beat takes any more have expired by themselves, and are still in the index.
local idle = call('ZRANGEBYSCORE', base .. 'outboxes', '-inf', now - DAY, 'LIMIT', 0, input.limit)
for _, name in ipairs(idle) do
  if call('EXISTS', base .. 'outbox:' .. name) == 0 then Outbox.save(name, {}) end
end

local strays = base .. 'strays'
local stale = call('ZRANGEBYSCORE', strays, '-inf', now, 'LIMIT', 0, input.limit)
call_with('ZREM', strays, stale)
call('ZREMRANGEBYSCORE', base .. 'heartbeats', '-inf', now - DAY)
call('ZREMRANGEBYSCORE', base .. 'runners', '-inf', now - DAY)
call('ZREMRANGEBYSCORE', base .. 'lanes', '-inf', now - 7 * DAY)

local dead = call('ZRANGEBYSCORE', rosters, '-inf', '(' .. now - ROSTER_TTL, 'LIMIT', 0, 1)[1]
if dead then
  local declared, uptime = base .. 'declared:' .. dead, call('HGET', meta, 'uptime') or 0
  local names = call('HRANDFIELD', declared, input.limit)
  call_with('HDEL', declared, names)
  call_with('ZREM', base .. 'due:' .. dead, names)
  local all_rosters = call('ZRANGE', rosters, 0, -1)
  for _, name in ipairs(names) do
    if not is_configured(name, all_rosters) then
      call('ZADD', base .. 'undeclared', 'NX', uptime, name)
    end
  end
  if #names == 0 then call('ZREM', rosters, dead) end
end
return reply({more = dead ~= nil or #stale == input.limit})
