-- Reads what is kept about some jobs.
-- Uses: beats, states, families
-- Input: jobs; runs, how many of each job's newest runs; open_runs, the same for those that are
--   open; brief, for their outcomes alone; failures_since, to read the older failures all the same,
--   back to that slot.
-- Reply: for each job [state, spec, pause, stats, edit, open, history, whether a live beat declares
--   it, the number of open runs, older failures, owner, why it is broken, the name in force in its
--   family]; false for what is missing. `open` is a flat list of key and run, and has the oldest
--   too. The reply stops short once it has read a megabyte.
local OLDEST_OPEN = 3
local columns, rows, live, room = {}, {}, live_rosters(), 1000000
for i, hash in ipairs({'jobs', 'specs', 'paused', 'stats', 'edits', 'owners', 'broken'}) do
  columns[i] = call_with('HMGET', base .. hash, input.jobs)
end

local function newest(command, key, count)
  local found = redis.pcall(command, key, 0, (count or input.runs) - 1)
  return found.err and {} or found
end

local function older_failures(job)
  if input.brief and not input.failures_since then return {} end
  local key, since = base .. 'failures:' .. job, input.failures_since or '-inf'
  local found = redis.pcall('ZREVRANGEBYSCORE', key, '+inf', since, 'LIMIT', 0, input.runs)
  return found.err and {} or found
end

local function shorten(texts)
  for n, text in ipairs(texts) do
    room = room - #text
    if input.brief and #text > 400 then
      local entry = parse(text) or {}
      texts[n] = cjson.encode({
        key = entry.key, outcome = entry.outcome, reason = entry.reason, sent = entry.sent,
        started = entry.started, ended = entry.ended, error = entry.error,
        has_succeeded_since = entry.has_succeeded_since, attempted = entry.attempted,
      })
    end
  end
  return texts
end

for i, job in ipairs(input.jobs) do
  local open, history = {}, shorten(newest('LRANGE', base .. 'history:' .. job))
  local keys = newest('ZREVRANGE', base .. 'open:' .. job, input.open_runs)
  local open_count = #keys > 0 and call('ZCARD', base .. 'open:' .. job) or 0
  for rank = math.min(open_count - #keys, OLDEST_OPEN) - 1, 0, -1 do
    table.insert(keys, call('ZRANGE', base .. 'open:' .. job, rank, rank)[1])
  end
  for _, key in ipairs(keys) do
    local text = call('HGET', base .. 'runs', key .. ' ' .. job)
    append(open, key, text)
    room = room - #(text or '')
  end
  local failures, family = shorten(older_failures(job)), load_family(job)
  rows[i] = {
    columns[1][i], columns[2][i], columns[3][i], columns[4][i], columns[5][i],
    open, history, is_configured(job, live), open_count, failures, columns[6][i], columns[7][i],
    family and family.name or false,
  }
  if room < 0 then break end
end
return reply(rows)
