-- A job's state is 'checkpoint next anchor timing'. While runs are claimed and not confirmed it
-- goes on with a tab, the end of their beat's claim, a tab, and their slots.
local jobs = base .. 'jobs'

local function read_state(text)
  local checkpoint, upcoming, timing, pending =
    (text or ''):match('^(%-?%d+) (%-?%d+) %-?%d+ ([^\t]*)\t?%d*\t?(.*)$')
  if not checkpoint then return nil end
  return {
    checkpoint = tonumber(checkpoint), next = tonumber(upcoming),
    timing = timing, pending = pending,
  }
end

-- When a beat with this timing should first look at the job.
local function first_wake(state, timing, delay)
  if not state or state.timing ~= timing or state.pending ~= '' then return now end
  return math.min(state.next + delay, NEVER)
end

-- Whether an added job was retimed or removed since a beat read its spec.
local function has_spec_changed(spec, stamp)
  return (spec or ''):sub(1, #stamp) ~= stamp
end

local function is_configured(job, rosters)
  for _, roster in ipairs(rosters) do
    if call('HEXISTS', base .. 'declared:' .. roster, job) == 1 then return true end
  end
  return false
end

-- Beats read the pauses again when this changes, so that they can restore them.
local function note_pauses_changed()
  call('HSET', meta, 'pauses_at', clock[1] .. '.' .. clock[2])
end
