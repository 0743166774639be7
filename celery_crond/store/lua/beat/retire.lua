-- Deletes all that is kept about jobs that running beats have not declared for a day, and about
-- added jobs whose last slot is that long ago.
-- Uses: states, names, history, runs, added, families, actions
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

-- A job with no slot left stays if it is only disabled, or if its group still has it.
local function is_still_added(name)
  return (tonumber(call('ZSCORE', due_added, name)) or NEVER) < NEVER
    or call('HEXISTS', owners, name) == 1 or (call('HGET', specs, name) or ''):find('^%d+ off:')
end

for _, name in ipairs(names) do
  call('ZREM', undeclared, name)
  local is_wanted = is_still_added(name) or is_configured(name, all_rosters)
  if not is_wanted and call('EXISTS', base .. 'open:' .. name) == 1 then
    local may_go_soon = call('HEXISTS', specs, name) == 0 and close_open_runs(name)
    call('ZADD', undeclared, may_go_soon and uptime - DAY or uptime, name)
  elseif not is_wanted then
    if call('HEXISTS', specs, name) == 1 then drop_spec(name) end
    for _, hash in ipairs({'jobs', 'stats', 'edits', 'removed'}) do call('HDEL', base .. hash, name) end
    if call('HDEL', base .. 'paused', name) == 1 then note_pauses_changed() end
    for _, kind in ipairs({'failing', 'overdue', 'broken'}) do
      call('HDEL', base .. 'incidents:' .. kind, name)
    end
    leave_family(name)
    unindex_name(name)
    forget_actions(name)
    for _, index in ipairs({base .. 'active', due_added, lines, failing, held_up}) do
      call('ZREM', index, name)
    end
    for _, kind in ipairs({'history:', 'failures:', 'overdue:', 'line:', 'outbox:ping:'}) do
      call('UNLINK', base .. kind .. name)
    end
    Outbox.save('ping:' .. name, {})
    table.insert(retired, name)
  end
end
return reply({retired = retired, more = #names == input.limit or room < input.limit})
