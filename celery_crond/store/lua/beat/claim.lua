-- Moves jobs on by compare-and-set, opens their runs, and records the slots that are passed over.
-- Uses: beats, registry, states, names, history, runs, parking, added, serving, host_runs,
--   families, takeover
-- Input: beat, epoch, seen; added (which index); steps, each {state, wake, slots, gaps, resend,
--   edit}; jobs, each [name, the state that was read, number of its step, its spec's stamp, and
--   the `ClaimTerms` of store/claims.py]; report_to, a source that is told of the runs.
-- Reply: rejoin; or now; refused, the numbers of the jobs that another beat moved first or that are
--   on hold; withheld and dropped, each [number, slot] of a run that needs no sending or is
--   given up. With `each_host` there are host_runs, each [number, key] of a run to send, and
--   closed, each [number, key, reason] of one that is missed. shared/takeover.lua explains
--   takeovers.
local beat = load_own_beat()
if not beat then return reply({rejoin = true}) end
save_own_beat(beat)

local names, states, opened, watched, active, wakes = {}, {}, {}, {}, {}, {'XX'}
local result = {
  now = now, refused = {}, withheld = {}, dropped = {}, host_runs = {}, closed = {}, takeovers = {},
}
local NO_TERMS, MOST_OPENED_AT_ONCE = {}, 2000
for i, job in ipairs(input.jobs) do names[i] = job[1] end
local stored = call_with('HMGET', jobs, names)
local stored_specs = input.added and call_with('HMGET', specs, names)
local pauses = call('EXISTS', base .. 'paused') == 1 and call_with('HMGET', base .. 'paused', names)
local has_strays = call('EXISTS', strays) == 1
local sent_run = '{"state":"' .. SENT .. '","sent":' .. now .. '}'
local now_text, check_at = tostring(now), tostring(now + host_ttl)

local function write_opened_runs()
  call_with('HSET', runs, opened)
  call_with('ZADD', watch, watched)
  opened, watched = {}, {}
end

-- A gap that continues the newest entry extends it, so that a long pause stays one line.
local function record_gap(job, gap, before)
  local history, new_slots = base .. 'history:' .. job, gap.slots
  local newest = parse(call_on_job_key('LINDEX', history, 0))
  if newest and before and newest.reason == gap.reason and newest.last == before.checkpoint
      and tonumber(gap.key) == before.next then
    call('LPOP', history)
    gap.key, gap.slots = newest.key, newest.slots + gap.slots
  end
  add_to_history(job, gap, load_stats(job), new_slots)
end

local function pass_over(i, job, step)
  for _, shared in ipairs(step.gaps) do
    if not step.resend then
      record_gap(job, copy(shared), read_state(stored[i]))
    else
      for _, key in ipairs(find_claimed_keys(job, shared.key)) do
        if close_if_unstarted(job, key, copy(shared)) then
          table.insert(result.dropped, {i, shared.key})
        end
      end
    end
  end
end

-- Returns whether the beat is to send the run.
local function open_run(job, key, is_resend, is_parked)
  if has_strays and call('ZSCORE', strays, stray_mark(job, key, 0)) then return false end
  if is_resend then
    local run = load_run(job, key)
    return run ~= nil and not has_reached_gate(run)
  end
  if is_parked then
    open_in_line(job, key)
    return false
  end
  if #opened >= MOST_OPENED_AT_ONCE then write_opened_runs() end
  append(opened, run_field(job, key), sent_run)
  append(watched, check_at, run_field(job, key))
  index_open_run(job, key)
  return true
end

-- Of runs that go one at a time, only the first is sent. Its worker makes the next from it.
local function open_runs(i, job, step, parks_the_rest)
  for number, slot in ipairs(step.slots) do
    if not open_run(job, slot, step.resend, parks_the_rest and number > 1) then
      table.insert(result.withheld, {i, slot})
    end
  end
end

local function record_absences(i, job, slot, present, gone, slot_before)
  for _, key in ipairs(gone) do
    close_run(job, key, {}, {outcome = 'missed', reason = 'host_gone'})
    table.insert(result.closed, {i, key, 'host_gone'})
  end
  if #present + #gone == 0 then
    local gap = {key = slot, last = tonumber(slot), slots = 1, outcome = 'missed'}
    gap.reason = 'no_host'
    record_gap(job, gap, {checkpoint = slot_before, next = gap.last})
    table.insert(result.closed, {i, slot, 'no_host'})
  end
end

local function open_host_runs(i, job, step, parks_the_rest, each_host)
  local queue_hosts, has_leader = load_hosts(each_host.queue), {}
  local slot_before = (read_state(stored[i]) or {}).checkpoint
  note_hosts(job, each_host.queue, #queue_hosts)
  for _, slot in ipairs(step.slots) do
    local keys, gone = find_host_keys(queue_hosts, slot, each_host.delay)
    if step.resend then
      keys = find_claimed_keys(job, slot)
    else
      record_absences(i, job, slot, keys, gone, slot_before)
    end
    for _, key in ipairs(keys) do
      local line = line_of(job, key)
      if open_run(job, key, step.resend, parks_the_rest and has_leader[line]) then
        has_leader[line] = true
        table.insert(result.host_runs, {i, key})
      end
    end
    slot_before = tonumber(slot)
  end
end

local function open_slots(i, job, step, terms)
  local parks_the_rest = may_park_unsent(job, terms.parking)
  if terms.each_host then
    open_host_runs(i, job, step, parks_the_rest, terms.each_host)
  else
    open_runs(i, job, step, parks_the_rest)
  end
  append(active, now_text, job)
  if input.report_to and not step.resend then
    note_unreported(input.report_to, job, step.slots[#step.slots], #step.slots)
  end
end

local function note_edit(job, step)
  step.edit.at = now
  call('HSET', base .. 'edits', job, cjson.encode(step.edit))
  for _, roster in ipairs(call('ZRANGE', rosters, 0, -1)) do
    call('ZADD', base .. 'due:' .. roster, 'XX', now, job)
  end
end

-- A pause that was resumed is kept until all of its slots have been passed over.
local function forget_finished_pause(job, pause, step)
  local state = pause and pause.resumed and read_state(step.state)
  if state and state.next > pause.resumed and (state.pending == '' or step.slots) then
    call('HDEL', base .. 'paused', job)
  end
end

-- When to look at the job again, if it may not move now.
local function find_hold(job, step, terms)
  if terms.version then
    local standby_until, takeover = await_force(job, terms.version)
    if takeover then table.insert(result.takeovers, takeover) end
    if standby_until then return standby_until end
  end
  return terms.each_host and step.slots and await_hosts()
end

local function claim_job(i, job)
  local name, expected_state, step_number, spec_stamp = unpack(job)
  local step, terms = input.steps[step_number], job[5] or NO_TERMS
  local held_until = find_hold(name, step, terms)
  local is_retimed = stored_specs and has_spec_changed(stored_specs[i], spec_stamp)
  if (stored[i] or '') ~= expected_state or is_retimed or held_until then
    table.insert(result.refused, i)
    append(wakes, held_until or now_text, name)
  else
    if step.state ~= expected_state then append(states, name, step.state) end
    if not stored[i] then index_name(name) end
    if step.gaps then pass_over(i, name, step) end
    if step.slots then open_slots(i, name, step, terms) end
    if step.edit then note_edit(name, step) end
    if pauses then forget_finished_pause(name, parse(pauses[i]), step) end
    if input.added and step.is_last then
      call('ZADD', base .. 'undeclared', 'NX', call('HGET', meta, 'uptime') or 0, name)
    end
    if step.wake then append(wakes, step.wake, name) end
  end
end

for i, job in ipairs(input.jobs) do claim_job(i, job) end
call_with('HSET', jobs, states)
write_opened_runs()
call_with('ZADD', base .. 'active', active)
if #wakes > 1 then
  call_with('ZADD', base .. 'due:' .. (input.added and 'added' or beat.roster), wakes)
end
return reply(result)
