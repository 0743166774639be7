-- Removes jobs that were added at run time. Their history stays until they are retired.
-- Uses: states, names, history, runs, added
-- Input: jobs; group and token, in a sync.
-- Reply: is_superseded; or removed, with_open_runs (those of them that have any), and source (which
--   one of the jobs comes from, so that it was left).
if is_superseded(input.group, input.token) then return reply({is_superseded = true}) end
local result = {removed = {}, with_open_runs = {}}
local all_rosters = call('ZRANGE', base .. 'rosters', 0, -1)

local function forget_progress(job)
  local text = call('HGET', jobs, job)
  local state = read_state(text)
  for slot in (state and state.pending or ''):gmatch('%S+') do
    close_if_unstarted(job, slot, {outcome = 'skipped', reason = 'removed'})
  end
  if state then call('HSET', removed, job, text:match('^[^\t]*')) end
  call('HDEL', jobs, job)
  unindex_name(job)
  if call('HDEL', base .. 'paused', job) == 1 then note_pauses_changed() end
  start_aging(job)
  if call('EXISTS', base .. 'open:' .. job) == 1 then table.insert(result.with_open_runs, job) end
end

for _, job in ipairs(input.jobs) do
  local owner = call('HGET', owners, job)
  local is_callers = not input.group or owner == input.group
  if is_source(owner) and not input.group then
    result.source = owner
  elseif is_callers and call('HEXISTS', specs, job) == 1 then
    drop_spec(job)
    table.insert(result.removed, job)
    if not is_configured(job, all_rosters) then forget_progress(job) end
  end
end
return reply(result)
