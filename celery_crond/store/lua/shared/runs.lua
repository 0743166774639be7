-- Open runs. Their states are those of `RunState` in runs/states.py. A run's `attempt` is the
-- number of the last one that the gate admitted.
local SENT, RUNNING, RETRYING, DEAD = 'sent', 'running', 'retrying', 'dead'
local runs, watch, strays = base .. 'runs', base .. 'watch', base .. 'strays'
local MOST_GIVEN_UP = 1000

local function run_field(job, key) return key .. ' ' .. job end

-- `strays` marks the tries that have started and that no checkpoint vouches for.
local function stray_mark(job, key, retries) return retries .. ' ' .. run_field(job, key) end
local function slot_of(key) return tonumber(key:match('^%-?%d+')) end

local function load_run(job, key)
  return parse(call('HGET', runs, run_field(job, key)))
end

local function save_run(job, key, run, check_at)
  call('HSET', runs, run_field(job, key), cjson.encode(run))
  call_on_job_key('ZADD', base .. 'open:' .. job, slot_of(key), key)
  call('ZADD', watch, check_at, run_field(job, key))
  call('ZADD', base .. 'active', now, job)
end

local function drop_run(job, key)
  call('HDEL', runs, run_field(job, key))
  call_on_job_key('ZREM', base .. 'open:' .. job, key)
  call('ZREM', watch, run_field(job, key))
end

-- `ending` has the outcome, and becomes the history's entry.
local function close_run(job, key, run, ending, stats)
  stats = stats or load_stats(job)
  drop_run(job, key)
  ending.key = key
  for _, name in ipairs({'sent', 'started', 'host', 'pid', 'retries'}) do
    ending[name] = ending[name] or run[name]
  end
  if ending.outcome == 'succeeded' then stats.succeeded_at = now end
  if ending.reason == 'lock_busy' then
    stats.busy_streak = (stats.busy_streak or 0) + 1
  elseif ending.started and ending.outcome ~= 'skipped' then
    stats.busy_streak = nil
  end
  add_to_history(job, ending, stats)
end

local function close_if_unstarted(job, key, ending)
  local run = load_run(job, key)
  if run and not run.attempt then close_run(job, key, run, ending) end
  return run and not run.attempt
end

-- Closes a run whose message may yet arrive. What the gate needs to admit it then is kept under
-- the job's key `overdue`.
local function give_up(job, key, run, ending)
  local overdue, stats = base .. 'overdue:' .. job, load_stats(job)
  local was_running = run.state == RUNNING or run.state == DEAD
  run.key, run.state = key, was_running and DEAD or SENT
  call_on_job_key('ZADD', overdue, slot_of(key), cjson.encode(run))
  if call('ZCARD', overdue) > MOST_GIVEN_UP then
    stats.forgotten_until = tonumber(call('ZPOPMIN', overdue)[2])
  end
  close_run(job, key, run, ending, stats)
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

-- Undoes `give_up`.
local function revive(job, key, text)
  call('ZREM', base .. 'overdue:' .. job, text)
  retract(job, key)
end
