-- Deletes all that is kept about jobs that running beats have not declared for a day, and about
-- added jobs whose last slot is that long ago.
-- Uses: states, history, runs
-- Input: limit.
-- Reply: retired, more.
local undeclared = base .. 'undeclared'
local uptime = tonumber(call('HGET', meta, 'uptime')) or 0
local all_rosters = call('ZRANGE', base .. 'rosters', 0, -1)
local names = call('ZRANGEBYSCORE', undeclared, '-inf', uptime - DAY, 'LIMIT', 0, input.limit)
local retired, room = {}, input.limit

-- No beat can send these any more. A run that is running keeps its job for another day.
local function close_open_runs(name)
  local has_closed = false
  for _, key in ipairs(room > 0 and call('ZRANGE', base .. 'open:' .. name, 0, room - 1) or {}) do
    local run = load_run(name, key) or {}
    if run.state ~= RUNNING then
      give_up(name, key, run, {outcome = 'skipped', reason = 'removed'})
      room, has_closed = room - 1, true
    end
  end
  return has_closed or room == 0
end

for _, name in ipairs(names) do
  call('ZREM', undeclared, name)
  local wake = tonumber(call('ZSCORE', base .. 'due:added', name)) or NEVER
  local is_wanted = wake < NEVER or is_configured(name, all_rosters)
  if not is_wanted and call('EXISTS', base .. 'open:' .. name) == 1 then
    local may_go_soon = call('HEXISTS', base .. 'specs', name) == 0 and close_open_runs(name)
    call('ZADD', undeclared, may_go_soon and uptime - DAY or uptime, name)
  elseif not is_wanted then
    if call('HDEL', base .. 'specs', name) == 1 then
      call('HDEL', base .. 'spellings', name:lower())
    end
    for _, hash in ipairs({'jobs', 'stats', 'edits'}) do call('HDEL', base .. hash, name) end
    if call('HDEL', base .. 'paused', name) == 1 then note_pauses_changed() end
    call('ZREM', base .. 'active', name)
    call('ZREM', base .. 'due:added', name)
    call('ZREM', lines, name)
    for _, kind in ipairs({'history:', 'failures:', 'overdue:', 'line:'}) do
      call('UNLINK', base .. kind .. name)
    end
    table.insert(retired, name)
  end
end
return reply({retired = retired, more = #names == input.limit or room < input.limit})
