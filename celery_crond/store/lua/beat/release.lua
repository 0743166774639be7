-- Hands a beat the parked runs that may start now, and those whose messages must be sent again.
-- Uses: beats, registry, states, history, runs, recovery, parking, locks, waiters, line, serving,
--   host_runs, families
-- Input: beat, epoch, seen, limit.
-- Reply: rejoin; or now; released, each a `ReleasedRun` with its job's spec if that was added at
--   run time; closed, each [job, key, outcome, reason].
local LOOK_FOR_ANOTHER_BEAT, LOOK_FOR_ANY_BEAT = 250, 10000

local beat = load_own_beat()
if not beat then return reply({rejoin = true}) end
save_own_beat(beat)
local released, closed = {}, {}

local function has_room() return #released + #closed < input.limit end

local function close(how, job, key, run, outcome, reason)
  how(job, key, run, {outcome = outcome, reason = reason})
  table.insert(closed, {job, key, outcome, reason})
end

-- The runs of a crontab line, and of those that it has replaced, go with the version in force.
local function has_definition(job, family)
  if family and has_version(beat.edition, family.name, family.version) then return true end
  local has_other_version = family and call('HEXISTS', edition_key(beat.edition), job) == 1
  return not has_other_version and is_configured(job, {beat.roster})
end

-- Returns when to look again, if this beat does not know the job.
local function offer(job, key, run)
  local family = beat.edition and load_family(job)
  local is_declared = has_definition(job, family)
  local spec = not is_declared and call('HGET', base .. 'specs', job)
  local ending = close_if_host_is_gone(job, key, run)
  if ending then
    table.insert(closed, {job, key, ending.outcome, ending.reason})
  elseif has_expired(run) then
    close(close_run, job, key, run, 'expired', 'expired')
  elseif is_in_doubt(run) then
    close(give_up, job, key, run, 'lost', 'store_reset')
  elseif is_declared or spec then
    table.insert(released, release_run(job, key, run))
    released[#released].spec = spec or nil
  else
    local has_beat = is_configured(family and family.name or job, live_rosters())
    return now + (has_beat and LOOK_FOR_ANOTHER_BEAT or LOOK_FOR_ANY_BEAT)
  end
end

local function serve_due_run(field)
  local job, key = split_run_field(field)
  local run = load_run(job, key)
  if run and run.state == PARKED and run.takes_turns then
    join_line(job, key, run)
  elseif run and (run.state == PARKED or run.state == SENT and run.unconfirmed) then
    local later = offer(job, key, run)
    if later then call('ZADD', to_send, later, field) end
  else
    call('ZREM', to_send, field)
  end
end

local function serve_line(line)
  local key, run = find_next(line)
  while key and has_room() do
    local later = offer(job_of(line), key, run)
    if later then return call('ZADD', lines, later, line) end
    key, run = find_next(line)
  end
end

if not is_on_hold() then
  for _, field in ipairs(call('ZRANGEBYSCORE', to_send, '-inf', now, 'LIMIT', 0, input.limit)) do
    serve_due_run(field)
  end
  for _, line in ipairs(call('ZRANGEBYSCORE', lines, '-inf', now, 'LIMIT', 0, input.limit)) do
    serve_line(line)
  end
end
return reply({now = now, released = released, closed = closed})
