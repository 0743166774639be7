-- Moves jobs on by compare-and-set, opens their runs, and records the slots that are passed over.
-- Uses: beats, states, history, runs, recovery, locks, waiters, line, added
-- Input: beat, epoch, seen; added (which index); steps, each {state, wake, slots, gaps, resend,
--   edit}; jobs, each [name, the state that was read, number of its step, its spec's stamp, and
--   its `Parking`]; report_to, a source that is told of the runs.
-- Reply: rejoin; or now, refused (numbers of the jobs that another beat moved first), and
--   withheld and dropped ([number, slot] of runs that need no sending, or are given up).
local beat = load_own_beat()
if not beat then return reply({rejoin = true}) end
save_own_beat(beat)

local names, states, opened, watched, active, wakes = {}, {}, {}, {}, {}, {'XX'}
local result = {now = now, refused = {}, withheld = {}, dropped = {}}
for i, job in ipairs(input.jobs) do names[i] = job[1] end
local stored = call_with('HMGET', jobs, names)
local stored_specs = input.added and call_with('HMGET', specs, names)
local pauses = call('EXISTS', base .. 'paused') == 1 and call_with('HMGET', base .. 'paused', names)
local has_strays = call('EXISTS', strays) == 1
local sent_run = '{"state":"' .. SENT .. '","sent":' .. now .. '}'
local now_text, check_at = tostring(now), tostring(now + host_ttl)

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
    local gap = copy(shared)
    if not step.resend then
      record_gap(job, gap, read_state(stored[i]))
    elseif close_if_unstarted(job, gap.key, gap) then
      table.insert(result.dropped, {i, gap.key})
    end
  end
end

-- Of runs that go one at a time, only the first is sent. Its worker makes the next from it.
local function open_runs(i, job, step, parking)
  local parks_the_rest = not step.resend and may_park_unsent(job, parking)
  for number, slot in ipairs(step.slots) do
    local field = run_field(job, slot)
    local run = step.resend and load_run(job, slot)
    local has_arrived = step.resend and (not run or has_reached_gate(run))
    if has_arrived or has_strays and call('ZSCORE', strays, stray_mark(job, slot, 0)) then
      table.insert(result.withheld, {i, slot})
    elseif parks_the_rest and number > 1 then
      open_in_line(job, slot)
      table.insert(result.withheld, {i, slot})
    elseif not step.resend then
      append(opened, field, sent_run)
      append(watched, check_at, field)
      call_on_job_key('ZADD', base .. 'open:' .. job, slot, slot)
    end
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

for i, job in ipairs(input.jobs) do
  local name, expected_state, step_number, spec_stamp, parking = unpack(job)
  local step = input.steps[step_number]
  local is_retimed = stored_specs and has_spec_changed(stored_specs[i], spec_stamp)
  if (stored[i] or '') ~= expected_state or is_retimed then
    table.insert(result.refused, i)
    append(wakes, now_text, name)
  else
    if step.state ~= expected_state then append(states, name, step.state) end
    if step.gaps then pass_over(i, name, step) end
    if step.slots then open_runs(i, name, step, parking) end
    if step.edit then note_edit(name, step) end
    if pauses then forget_finished_pause(name, parse(pauses[i]), step) end
    if input.added and step.is_last then
      call('ZADD', base .. 'undeclared', 'NX', call('HGET', meta, 'uptime') or 0, name)
    end
    if step.wake then append(wakes, step.wake, name) end
  end
end
call_with('HSET', jobs, states)
call_with('HSET', runs, opened)
call_with('ZADD', watch, watched)
call_with('ZADD', base .. 'active', active)
if #wakes > 1 then
  call_with('ZADD', base .. 'due:' .. (input.added and 'added' or beat.roster), wakes)
end
return reply(result)
