-- Clears the pending runs of jobs whose messages the broker took, or can never take.
-- Uses: beats, states, history, runs
-- Input: beat, epoch, seen, added; jobs, each [name, its state without the pending part, wake, its
--   spec's stamp]; timed, each [name, key, {due, expires}]; ended, each [name, key, ending].
-- Reply: now; or rejoin.
local beat = load_own_beat()
if not beat then return reply({rejoin = true}) end
save_own_beat(beat)

local names, states, wakes = {}, {}, {'XX'}
for i, job in ipairs(input.jobs) do names[i] = job[1] end
local stored = call_with('HMGET', jobs, names)
local specs = input.added and call_with('HMGET', base .. 'specs', names)
for i, job in ipairs(input.jobs) do
  local name, state, wake, spec_stamp = unpack(job)
  -- Unless another beat has moved the job on, its stored state is this one and a pending part.
  if stored[i] and stored[i]:sub(1, #state + 1) == state .. '\t' then
    if specs and has_spec_changed(specs[i], spec_stamp) then wake = now end
    append(states, name, state)
    append(wakes, wake, name)
  end
end
if #states > 0 then
  call_with('HSET', jobs, states)
  call_with('ZADD', base .. 'due:' .. (input.added and 'added' or beat.roster), wakes)
end

for _, timed in ipairs(input.timed) do
  local job, key, times = unpack(timed)
  local run = load_run(job, key)
  if run then
    run.expires = times.expires
    if not has_reached_gate(run) then run.due = times.due end
    update_run(job, key, run)
    if run.expires then call('ZADD', watch, 'XX', 'LT', run.expires, run_field(job, key)) end
  end
end
for _, ended in ipairs(input.ended) do close_if_unstarted(unpack(ended)) end
return reply({now = now})
