-- Stores jobs that are added at run time.
-- Uses: beats, states, names, added, families, actions
-- Input: jobs, each a `PreparedJob` of store/added.py; group and token, in a sync; by, who
--   stores them; dry, to store nothing.
-- Reply: is_superseded; or refused, each [name, a `Conflict`, what is in its way]. If any is
--   refused none is stored, unless they come from a source.
local group, live = input.group, live_rosters()
if not input.dry and is_superseded(group, input.token) then return reply({is_superseded = true}) end

local function read_stamp(name)
  return (call('HGET', specs, name) or ''):match('^(%d+) ([^\t]*)')
end

local function find_conflict(job)
  local name, owner = job.name, call('HGET', owners, job.name)
  if is_configured(name, live) then return 'configured', name end
  local twin = call('HGET', spellings, name:lower()) or name:lower()
  if twin ~= name and call('HEXISTS', specs, twin) == 1 then
    -- A sync removes before it adds.
    local goes_first = input.dry and group and call('HGET', owners, twin) == group
    if not goes_first then return 'twin', twin end
  end
  if owner and owner ~= group and (group or is_source(owner)) then return 'owned', owner end
  local _, old_timing = read_stamp(name)
  if old_timing and not owner and is_source(group) then return 'added', name end
  if job.is_past and not group and old_timing ~= read_state(job.first_state).timing then
    return 'past', name
  end
end

-- A job that was removed or renamed, or that the store has lost, repeats nothing that it has run.
local function pick_first_state(job)
  local text = job.first_state
  for _, name in ipairs({job.name, job.former_name}) do
    local former_text = call('HGET', removed, name)
    local former = read_state(former_text)
    local best = former and read_state(text)
    if former and former.timing == best.timing and former.checkpoint > best.checkpoint then
      text = former_text
    end
  end
  call('HDEL', removed, job.name)
  return text
end

local function note_if_changed(job)
  local old_entry = (call('HGET', specs, job.name) or ''):match('\t(.*)$')
  if old_entry and old_entry ~= job.entry then
    note_action('actions:' .. job.name, {action = 'change', job = job.name, by = input.by})
  end
end

local function store_working(job)
  note_if_changed(job)
  local name, timing = job.name, read_state(job.first_state).timing
  local since, old_timing = read_stamp(name)
  if old_timing ~= timing then since = now end
  call('HSET', specs, name, since .. ' ' .. timing .. '\t' .. job.entry)
  call('HDEL', broken, name)
  local state = call('HGET', jobs, name)
  if not state then
    state = pick_first_state(job)
    call('HSET', jobs, name, state)
    index_name(name)
  end
  local wake = first_wake(read_state(state), timing, job.delay)
  call('ZADD', due_added, wake, name)
  if wake < NEVER then call('ZREM', base .. 'undeclared', name) end
end

-- It keeps its checkpoint, to catch up once it is mended, and its last entry for its open runs.
local function store_broken(job)
  call('HSET', broken, job.name, job.problem)
  call('HSETNX', specs, job.name, now .. ' \t{}')
  call('ZREM', due_added, job.name)
end

local refused, accepted = {}, {}
for _, job in ipairs(input.jobs) do
  local conflict, other = find_conflict(job)
  if conflict then
    table.insert(refused, {job.name, conflict, other})
  else
    table.insert(accepted, job)
  end
end
if input.dry or #refused > 0 and not is_source(group) then return reply({refused = refused}) end

stamp_format()
local names = {}
for i, job in ipairs(accepted) do names[i] = job.name end
leave_families(names)
for _, job in ipairs(accepted) do
  local name, owner = job.name, group or call('HGET', owners, job.name)
  if job.problem then store_broken(job) else store_working(job) end
  if name ~= name:lower() then call('HSET', spellings, name:lower(), name) end
  if owner then
    call('HSET', owners, name, owner)
    call('HSET', base .. 'group:' .. owner, name, job.digest)
  end
end
return reply({refused = refused})
