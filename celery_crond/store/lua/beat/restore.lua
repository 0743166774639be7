-- Writes back what a beat remembers of pauses and of added jobs, after the store has lost data.
-- Uses: beats, states, added
-- Input: beat, epoch, seen; added, each [name, state]; pauses, each [name, record or false], as
--   they were at pauses_known_at.
-- Reply: now and moved_on (each [name, the checkpoint that it had]); or rejoin.
local beat = load_own_beat()
if not beat then return reply({rejoin = true}) end
save_own_beat(beat)

local moved_on = {}
for _, job in ipairs(input.added) do
  local name, text = unpack(job)
  local known, stored = read_state(text), read_state(call('HGET', jobs, name))
  if stored and stored.timing == known.timing and stored.checkpoint < known.checkpoint then
    table.insert(moved_on, {name, stored.checkpoint})
    call('HSET', jobs, name, text)
    call('ZADD', due_added, 'XX', now, name)
  elseif not stored then
    -- For when its source, or a program, adds it again.
    local former = read_state(call('HGET', removed, name))
    if not former or former.checkpoint < known.checkpoint then call('HSET', removed, name, text) end
    start_aging(name)
  end
end

-- Of several beats, the one that looked last knows best.
local known_at = input.pauses_known_at
if #input.pauses > 0 and known_at >= (tonumber(call('HGET', meta, 'pauses_known_at')) or 0) then
  for _, pause in ipairs(input.pauses) do
    local name, text = unpack(pause)
    local stored = parse(call('HGET', base .. 'paused', name)) or {}
    local added_at = tonumber((call('HGET', specs, name) or ''):match('^%d+')) or 0
    -- The job may have been paused, resumed, or removed and added again since.
    if (stored.resumed or stored.since or added_at) <= known_at then
      call('HDEL', base .. 'paused', name)
      if text then call('HSET', base .. 'paused', name, text) end
    end
  end
  call('HSET', meta, 'pauses_known_at', known_at)
  note_pauses_changed()
end
return reply({now = now, moved_on = moved_on})
