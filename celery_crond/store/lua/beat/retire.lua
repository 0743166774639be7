-- Deletes all that is kept about jobs that running beats have not declared for a day, and about
-- added jobs whose last slot is that long ago.
-- Uses: states
-- Input: limit.
-- Reply: retired, more.
local undeclared = base .. 'undeclared'
local uptime = tonumber(call('HGET', meta, 'uptime')) or 0
local all_rosters = call('ZRANGE', base .. 'rosters', 0, -1)
local names = call('ZRANGEBYSCORE', undeclared, '-inf', uptime - DAY, 'LIMIT', 0, input.limit)
local retired = {}
for _, name in ipairs(names) do
  call('ZREM', undeclared, name)
  local wake = tonumber(call('ZSCORE', base .. 'due:added', name)) or NEVER
  local is_wanted = wake < NEVER or is_configured(name, all_rosters)
  if not is_wanted and call('EXISTS', base .. 'open:' .. name) == 1 then
    call('ZADD', undeclared, uptime, name)
  elseif not is_wanted then
    if call('HDEL', base .. 'specs', name) == 1 then
      call('HDEL', base .. 'spellings', name:lower())
    end
    for _, hash in ipairs({'jobs', 'stats', 'edits', 'paused'}) do
      call('HDEL', base .. hash, name)
    end
    call('ZREM', base .. 'active', name)
    call('ZREM', base .. 'due:added', name)
    call('UNLINK', base .. 'history:' .. name, base .. 'overdue:' .. name)
    table.insert(retired, name)
  end
end
return reply({retired = retired, more = #names == input.limit})
