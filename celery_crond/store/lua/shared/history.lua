-- A job's finished runs, and the figures that outlast them.
local MOST_SEARCHED = 200

-- Replaces a job's own key if it has the wrong type: one damaged job must not stop a batch.
local function call_on_job_key(command, key, ...)
  local result = redis.pcall(command, key, ...)
  if type(result) ~= 'table' or not result.err then return result end
  if result.err:find('WRONGTYPE') then call('DEL', key) end
  return call(command, key, ...)
end

local function load_stats(job)
  local stats = parse(call('HGET', base .. 'stats', job)) or {}
  stats.counts = stats.counts or {}
  return stats
end

local function save_stats(job, stats)
  call('HSET', base .. 'stats', job, cjson.encode(stats))
  -- What is kept about a job that no beat knows must be retired too.
  if call('HEXISTS', base .. 'jobs', job) == 0 then
    call('ZADD', base .. 'undeclared', 'NX', call('HGET', meta, 'uptime') or 0, job)
  end
end

local function add_to_count(stats, outcome, slots)
  stats.counts[outcome] = math.max((stats.counts[outcome] or 0) + slots, 0)
end

local function add_to_history(job, entry, stats)
  local history = base .. 'history:' .. job
  entry.ended = entry.ended or now
  call_on_job_key('LPUSH', history, cjson.encode(entry))
  call('LTRIM', history, 0, (tonumber(call('HGET', meta, 'history_limit')) or 50) - 1)
  call('ZADD', base .. 'active', now, job)
  add_to_count(stats, entry.outcome, entry.slots or 1)
  save_stats(job, stats)
end

local function find_recorded(job, key)
  local mention = '"key":"' .. key .. '"'
  local newest = call_on_job_key('LRANGE', base .. 'history:' .. job, 0, MOST_SEARCHED - 1)
  for _, text in ipairs(newest) do
    if text:find(mention, 1, true) then return parse(text), text end
  end
end

-- Takes back the record of a run that was given up and has turned up after all.
local function retract(job, key)
  local entry, text = find_recorded(job, key)
  if not entry then return end
  call('LREM', base .. 'history:' .. job, 1, text)
  local stats = load_stats(job)
  add_to_count(stats, entry.outcome, -1)
  save_stats(job, stats)
end
