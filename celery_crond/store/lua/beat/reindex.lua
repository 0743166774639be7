-- Brings `names`, `failing` and `held_up` up to date for one more page of the jobs. That takes in
-- what release 0.1.0 has written, and what a clock that was set back has done.
-- Uses: states, names, history
-- Input: limit.
-- Reply: more, as long as `names` is not complete.
local MOST_LOOKED_BACK, MINUTE = 10, 60000

local function next_page(command, key, cursor_name)
  local cursor = call('HGET', meta, cursor_name) or 0
  local page = call(command, key, cursor, 'COUNT', input.limit)
  call('HSET', meta, cursor_name, page[1])
  return page[2]
end

local function review_failing(job, stats)
  local has_ever_failed = stats.counts.failed or stats.counts.timed_out or stats.counts.lost
  if not has_ever_failed or stats.host_queue then return end
  for age = 0, MOST_LOOKED_BACK - 1 do
    local entry = parse(call_on_job_key('LINDEX', base .. 'history:' .. job, age)) or {}
    local is_verdict = IS_FAILURE[entry.outcome] or entry.outcome == 'succeeded'
    if is_verdict and slot_of(tostring(entry.key)) then
      local was_failing = stats.failing ~= nil
      track_failing(job, entry, stats)
      if was_failing ~= (stats.failing ~= nil) then save_stats(job, stats) end
      return
    end
  end
end

local states = next_page('HSCAN', jobs, 'jobs_cursor')
for i = 1, #states, 2 do
  local job, state = states[i], read_state(states[i + 1])
  local stats = load_stats(job)
  index_name(job)
  review_failing(job, stats)
  local is_ahead = state and state.checkpoint > now + MINUTE
  if is_ahead or stats.busy_streak then call('ZADD', held_up, 'NX', now, job) end
end

local keys = next_page('ZSCAN', sorted_names, 'names_cursor')
for i = 1, #keys, 2 do
  local key = keys[i]
  local name = key == key:lower() and key or key:sub(math.floor(#key / 2) + 2)
  if call('HEXISTS', jobs, name) == 0 or sort_key(name) ~= key then
    call('ZREM', sorted_names, key)
  end
end
return reply({more = not has_all_names()})
