-- Adds jobs to the beat's roster, and gives a state to those that have none.
-- Uses: beats, states, names, families
-- Input: beat, epoch, seen; jobs, each an `Offer` of store/beat_session.py; restoring, when the
--   states come from the beat's memory and win if they are further on.
-- Reply: now, states (those that stay as they were, else false) and moved_on (each [name, the
--   checkpoint that it had]); or rejoin.
local beat = load_own_beat()
if not beat then return reply({rejoin = true}) end
save_own_beat(beat)

local names, states, timings, moved_on, not_lines = {}, {}, {}, {}, {}
local wakes = {'LT'}
for i, job in ipairs(input.jobs) do names[i] = job[1] end
local stored = call_with('HMGET', jobs, names)
for i, job in ipairs(input.jobs) do
  local name, delay, offered_text, is_crontab_line = unpack(job)
  local offered, state = read_state(offered_text), read_state(stored[i])
  local is_behind = input.restoring and state and state.timing == offered.timing
    and state.checkpoint <= offered.checkpoint
  if is_behind then table.insert(moved_on, {name, state.checkpoint}) end
  if not stored[i] then index_name(name) end
  if not stored[i] or is_behind then
    append(states, name, offered_text)
    state, stored[i] = offered, false
  end
  if not is_crontab_line then table.insert(not_lines, name) end
  append(timings, name, offered.timing)
  -- A crontab line may have to take over from another version.
  append(wakes, is_crontab_line and now or first_wake(state, offered.timing, delay), name)
end
leave_families(not_lines)
call_with('HSET', jobs, states)
call_with('HSET', base .. 'declared:' .. beat.roster, timings)
if #names > 0 then call_with('ZADD', base .. 'due:' .. beat.roster, wakes) end
call_with('ZREM', base .. 'undeclared', names)
return reply({now = now, states = stored, moved_on = moved_on})
