-- Open runs. Their states are those of `RunState` in runs/states.py. A run's `attempt` is the
-- number of the last message that the gate admitted.
-- Uses: pings
local SENT, RUNNING, PARKED, RETRYING, DEAD = 'sent', 'running', 'parked', 'retrying', 'dead'
local runs, watch, strays = base .. 'runs', base .. 'watch', base .. 'strays'
local lines, to_send = base .. 'lines', base .. 'to_send'
local MOST_GIVEN_UP = 1000

local function run_field(job, key) return key .. ' ' .. job end
local function split_run_field(field)
  local key, job = field:match('^(%S+) (.*)$')
  return job, key
end

-- The reverse of `line_of`.
local function job_of(line) return line:match('^(.*)%z@[^@]*$') or line end

-- The keys of the open runs that a beat claimed for the slot: its own, or one for each host.
local function find_claimed_keys(job, slot)
  local found = {}
  for _, key in ipairs(call_on_job_key('ZRANGEBYSCORE', base .. 'open:' .. job, slot, slot)) do
    if key:match('^[^@]*') == slot then table.insert(found, key) end
  end
  return found
end

-- `strays` marks the tries that must not start, and that no checkpoint vouches for.
local function stray_mark(job, key, retries) return retries .. ' ' .. run_field(job, key) end
local function mark_stray(job, key, retries)
  call('ZADD', strays, now + DAY, stray_mark(job, key, retries))
end

local function load_run(job, key)
  return parse(call('HGET', runs, run_field(job, key)))
end

local function update_run(job, key, run)
  call('HSET', runs, run_field(job, key), cjson.encode(run))
end

-- Takes a run out of the indexes of what is still to be sent.
local function unqueue(job, key)
  call_on_job_key('ZREM', base .. 'line:' .. line_of(job, key), key)
  call('ZREM', to_send, run_field(job, key))
end

local function index_open_run(job, key)
  call_on_job_key('ZADD', base .. 'open:' .. job, slot_of(key), key)
  if host_of(key) then call('ZADD', base .. 'open:' .. line_of(job, key), slot_of(key), key) end
end

-- Without `check_at` the run has no message and no worker, so there is nothing to check on.
local function save_run(job, key, run, check_at)
  update_run(job, key, run)
  index_open_run(job, key)
  call('ZADD', base .. 'active', now, job)
  if check_at then
    call('ZADD', watch, check_at, run_field(job, key))
  else
    call('ZREM', watch, run_field(job, key))
  end
end

local function drop_run(job, key)
  call('HDEL', runs, run_field(job, key))
  call_on_job_key('ZREM', base .. 'open:' .. job, key)
  if host_of(key) then call('ZREM', base .. 'open:' .. line_of(job, key), key) end
  call('ZREM', watch, run_field(job, key))
  unqueue(job, key)
  call('ZADD', lines, 'XX', now, line_of(job, key))  -- Its line may move now.
end

-- `ending` has the outcome, and becomes the history's entry.
local function close_run(job, key, run, ending, stats)
  stats = stats or load_stats(job)
  drop_run(job, key)
  ending.key = key
  for _, name in ipairs({'sent', 'started', 'host', 'pid', 'retries', 'attempts', 'attempted'}) do
    ending[name] = ending[name] or run[name]
  end
  ending.is_recalled = run.is_recalled
  if ending.outcome == 'succeeded' then stats.succeeded_at = now end
  if ending.reason == 'lock_busy' then
    stats.busy_streak = (stats.busy_streak or 0) + 1
  elseif ending.started and ending.outcome ~= 'skipped' then
    stats.busy_streak = nil
  end
  add_to_history(job, ending, stats, run.counted_as == ending.outcome and 0 or 1)
  if run.is_pinged then Ping.finish(job, run, ending.outcome) end
end

-- Once the run is closed, none of its messages starts it, wherever those are.
local function bar_messages(job, key, run)
  mark_stray(job, key, 0)
  if run.attempt then
    mark_stray(job, key, run.retries or 0)
    mark_stray(job, key, (run.retries or 0) + 1)
  end
end

local function close_for_good(job, key, run, ending)
  bar_messages(job, key, run)
  close_run(job, key, run, ending)
end

local function has_reached_gate(run) return run.attempt or run.state ~= SENT or run.was_parked end

local function close_if_unstarted(job, key, ending)
  local run = load_run(job, key)
  local is_unstarted = run and not has_reached_gate(run)
  if is_unstarted then close_run(job, key, run, ending) end
  return is_unstarted
end

-- Closes a run whose message may yet arrive. What the gate needs to admit it then is kept under
-- the job's key `overdue`.
local function give_up(job, key, run, ending)
  local overdue, stats = base .. 'overdue:' .. job, load_stats(job)
  local was_running = run.state == RUNNING or run.state == DEAD
  close_run(job, key, run, ending, stats)
  run.key, run.state, run.counted_as = key, was_running and DEAD or SENT, ending.outcome
  run.attempts = nil  -- Its record has them.
  call_on_job_key('ZADD', overdue, slot_of(key), cjson.encode(run))
  if call('ZCARD', overdue) > MOST_GIVEN_UP then
    stats.forgotten_until = tonumber(call('ZPOPMIN', overdue)[2])
    save_stats(job, stats)
  end
end

local function find_given_up(job, key)
  local slot = slot_of(key)
  for _, text in ipairs(call_on_job_key('ZRANGEBYSCORE', base .. 'overdue:' .. job, slot, slot)) do
    local run = parse(text)
    if run and run.key == key then return run, text end
  end
end

-- The run if it is open. If it was given up, the run and the text that `revive` takes.
local function find_run(job, key)
  local run = load_run(job, key)
  if run then return run end
  return find_given_up(job, key)
end

-- Undoes `give_up`. Returns the record that it had made, if history still had that.
local function revive(job, key, run, text)
  call('ZREM', base .. 'overdue:' .. job, text)
  local entry = retract(job, key)
  run.key, run.attempts = nil, entry and entry.attempts
  return entry
end
