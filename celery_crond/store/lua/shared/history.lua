-- A job's finished runs, and the figures that outlast them.
-- Uses: incidents, stats
local MOST_SEARCHED, HOUR, HOURS_COUNTED = 200, 3600000, 7 * 24 + 1
local IS_FAILURE = {failed = true, timed_out = true, lost = true}
-- The reasons after which no newer run need follow.
local LEAVES_JOB_UNRUN = {expired = true, too_late = true, window = true, no_host = true}
local MOST_KEPT_FOR_HOSTS = 2000
-- Indexes of the jobs that are failing, and of those whose runs may not be starting.
local failing, held_up = base .. 'failing', base .. 'held_up'

local function slot_of(key) return tonumber(key:match('^%-?%d+')) end

-- Replaces a job's own key if it has the wrong type: one damaged job must not stop a batch.
local function call_on_job_key(command, key, ...)
  local result = redis.pcall(command, key, ...)
  if type(result) ~= 'table' or not result.err then return result end
  if result.err:find('WRONGTYPE') then call('DEL', key) end
  return call(command, key, ...)
end

-- Counts by the hour are 'hour newest,older,older…', with nothing written for a count of 0.
local function add_to_hour(text, slots)
  local hour = math.floor(now / HOUR)
  local newest_hour, newest, older = (text or ''):match('^(%d+) (%d+)(.*)$')
  local elapsed = hour - (tonumber(newest_hour) or 0)
  if elapsed <= 0 then return newest_hour .. ' ' .. newest + slots .. older end
  local counts = {slots}
  if elapsed < HOURS_COUNTED then
    for _ = 2, elapsed do table.insert(counts, '') end
    for count in (newest .. older .. ','):gmatch('(%d*),') do
      if #counts < HOURS_COUNTED then table.insert(counts, count) end
    end
  end
  return hour .. ' ' .. table.concat(counts, ','):gsub(',+$', '')
end

local function add_to_counts(job, stats, outcome, slots)
  stats.counts[outcome] = (stats.counts[outcome] or 0) + slots
  stats.hours = stats.hours or {}
  stats.hours[outcome] = add_to_hour(stats.hours[outcome], slots)
  -- A sum over a group's jobs would fall when one of them is removed.
  if call('HEXISTS', base .. 'specs', job) == 1 then
    local group = call('HGET', base .. 'owners', job) or ''
    call('HINCRBY', base .. 'totals:' .. group, outcome, slots)
  end
end

local function note_forgotten_success(stats, slot, limit)
  -- With more than history holds, release 0.1.0 has let some go unnoted.
  local has_forgotten_any = (stats.counts.succeeded or 0) > limit
  local span = stats.forgotten_successes or {has_forgotten_any and -NEVER or slot, slot}
  stats.forgotten_successes = {math.min(span[1], slot), math.max(span[2], slot)}
end

-- A failure that leaves the list moves to a set in which only other failures can displace it. A
-- success that leaves is noted, also on the failures of its slot, so that no one runs that again.
local function keep_what_matters(job, text, stats, limit)
  local failures, entry = base .. 'failures:' .. job, parse(text) or {}
  local slot = type(entry.key) == 'string' and slot_of(entry.key)
  if slot and IS_FAILURE[entry.outcome] then
    call_on_job_key('ZADD', failures, slot, text)
    call('ZREMRANGEBYRANK', failures, 0, -limit - 1)
  elseif slot and entry.outcome == 'succeeded' then
    note_forgotten_success(stats, slot, limit)
    for _, failure_text in ipairs(call_on_job_key('ZRANGEBYSCORE', failures, slot, slot)) do
      local failure = parse(failure_text) or {}
      if host_of(failure.key or '') == host_of(entry.key) then
        failure.has_succeeded_since = true
        call('ZREM', failures, failure_text)
        call('ZADD', failures, slot, cjson.encode(failure))
      end
    end
  end
end

-- A job is failing from a failure until that slot or a later one succeeds. With `each_host`, that
-- must be so on each host that has failed and is still there.
local function track_failing(job, entry, stats)
  local host, slot = host_of(entry.key) or '', slot_of(entry.key)
  if IS_FAILURE[entry.outcome] then
    stats.failing = stats.failing or {since = entry.ended or now, slots = {}}
    stats.failing.slots[host] = math.max(stats.failing.slots[host] or slot, slot)
    call('ZADD', failing, stats.failing.since, job)
  elseif entry.outcome == 'succeeded' and stats.failing then
    local failed, serving = stats.failing.slots, base .. 'serving:' .. (stats.host_queue or '')
    for other, failed_slot in pairs(failed) do
      local counts_for_it = other == host or host == '' or call('HEXISTS', serving, other) == 0
      if counts_for_it and slot >= failed_slot then failed[other] = nil end
    end
    if not next(failed) then
      stats.failing = nil
      call('ZREM', failing, job)
    end
  end
end

local function tail(text, size)
  return text and (text:sub(-size):gsub('^[\128-\191]+', ''))  -- From a whole character on.
end

local function track_incident(job, entry, stats)
  if IS_FAILURE[entry.outcome] then
    Incident.note_trouble('failing', job, {
      key = entry.key, outcome = entry.outcome, reason = entry.reason, host = entry.host,
      error = entry.error, attempted = entry.attempted, is_recalled = entry.is_recalled,
      output = tail(entry.output, 2000), traceback = tail(entry.traceback, 2000),
    })
  elseif entry.outcome == 'succeeded' and not stats.failing then
    Incident.note_well('failing', job, {key = entry.key, host = entry.host})
  end
end

-- `new_slots` is how many of the entry's slots have not been counted with this outcome yet.
local function add_to_history(job, entry, stats, new_slots)
  local history = base .. 'history:' .. job
  local limit = tonumber(call('HGET', meta, 'history_limit')) or 50
  -- With `each_host`, it is each host that has that many.
  limit = math.max(math.min(limit * (stats.hosts or 1), MOST_KEPT_FOR_HOSTS), limit)
  entry.ended = entry.ended or now
  for _ = limit + 1, call_on_job_key('LPUSH', history, cjson.encode(entry)) do
    keep_what_matters(job, call('RPOP', history), stats, limit)
  end
  call('ZADD', base .. 'active', now, job)
  if new_slots > 0 then add_to_counts(job, stats, entry.outcome, new_slots) end
  if IS_FAILURE[entry.outcome] then stats.failed_at = now end
  track_failing(job, entry, stats)
  track_incident(job, entry, stats)
  if stats.busy_streak or LEAVES_JOB_UNRUN[entry.reason] then
    call('ZADD', held_up, 'NX', now, job)
  else
    call('ZREM', held_up, job)
  end
  save_stats(job, stats)
end

local function find_recorded(job, key)
  local mention, slot = '"key":"' .. key .. '"', slot_of(key)
  for _, texts in ipairs({
    call_on_job_key('LRANGE', base .. 'history:' .. job, 0, MOST_SEARCHED - 1),
    call_on_job_key('ZRANGEBYSCORE', base .. 'failures:' .. job, slot, slot),
  }) do
    for _, text in ipairs(texts) do
      if text:find(mention, 1, true) then return parse(text), text end
    end
  end
end

-- Takes back the record of a run that was given up and has turned up after all, and returns it.
-- Its count stays, as counts only rise.
local function retract(job, key)
  local entry, text = find_recorded(job, key)
  if entry then
    call('LREM', base .. 'history:' .. job, 1, text)
    call('ZREM', base .. 'failures:' .. job, text)
  end
  return entry
end
