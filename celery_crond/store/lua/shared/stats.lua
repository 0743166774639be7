-- The figures that are kept of each job, and the line that a run is in.
local function host_of(key) return key:match('@(.*)$') end

-- Runs take turns within a line. A job has one, and with `each_host` one for each host.
local function line_of(job, key)
  local host = host_of(key)
  return host and job .. '\0@' .. host or job
end

local function load_stats(job)
  local stats = parse(call('HGET', base .. 'stats', job)) or {}
  stats.counts = stats.counts or {}
  return stats
end

-- What is kept about a job that no beat knows must be retired too.
local function note_if_unknown(job)
  if call('HEXISTS', base .. 'jobs', job) == 0 then
    call('ZADD', base .. 'undeclared', 'NX', call('HGET', meta, 'uptime') or 0, job)
  end
end

local function save_stats(job, stats)
  call('HSET', base .. 'stats', job, cjson.encode(stats))
  note_if_unknown(job)
end
