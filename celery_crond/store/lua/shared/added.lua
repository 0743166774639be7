-- Jobs that are added at run time. A spec is 'since timing', a tab, and the entry's JSON. A job may
-- have an owner, the group that keeps it in step with a table: 'sync:NAME' or 'source:NAME'.
local specs, spellings, due_added = base .. 'specs', base .. 'spellings', base .. 'due:added'
local owners, groups, broken = base .. 'owners', base .. 'groups', base .. 'broken'
local sources, removed = base .. 'sources', base .. 'removed'

local function is_source(group) return group and group:sub(1, 7) == 'source:' end

-- Whether a newer sync of the group has begun since the caller's, or the store has lost data.
local function is_superseded(group, token)
  return group and (call('HGET', groups, group) or ''):match(' (.*)') ~= token
end

-- Those that would not come back by themselves.
local function count_jobs_without_source()
  local count = call('HLEN', specs)
  for _, name in ipairs(call('HKEYS', sources)) do
    count = count - call('HLEN', base .. 'group:source:' .. name)
  end
  return count
end

local function start_aging(job)
  call('ZADD', base .. 'undeclared', call('HGET', meta, 'uptime') or 0, job)
end

-- Takes a job out of the schedule, and leaves its state, its pause and its runs.
local function drop_spec(job)
  local owner = call('HGET', owners, job)
  if owner then call('HDEL', base .. 'group:' .. owner, job) end
  for _, hash in ipairs({specs, owners, broken}) do call('HDEL', hash, job) end
  call('HDEL', spellings, job:lower())
  call('ZREM', due_added, job)
end

-- Notes that a job has sent runs up to `slot`, for a source that keeps a record of that.
local function note_unreported(source, job, slot, count)
  local unreported = base .. 'unreported:' .. source
  local old_slot, old_count = (call('HGET', unreported, job) or ''):match('^(%S+) (%d+)$')
  slot = math.max(tonumber(slot), tonumber(old_slot) or -NEVER)
  call('HSET', unreported, job, slot .. ' ' .. count + (tonumber(old_count) or 0))
end
