-- A beat's heartbeat. Hands it jobs that are due, and hides them from other beats for claim_ttl.
-- Uses: beats, registry, states, recovery, added, families
-- Input: beat, epoch, seen, limit, claim_ttl; is_standing, false for a single pass.
-- Reply: rejoin; or now, wake, earliest, names, states, specs, paused, contested, settled, peers,
--   rivals_seen, pauses_at, has_overdue, has_parked, is_on_hold, added_count, abandoned_source.
local beat = load_own_beat()
if not beat then return reply({rejoin = true}) end
if beat.edition and not keep_edition(beat.edition) then return reply({rejoin = true}) end
note_contact()
local is_held = is_on_hold()
local limit = is_held and 0 or input.limit
if input.is_standing and limit > 0 then call('HSET', meta, 'standing_at', now) end

-- Uptime passes only while beats run, so that an outage retires no job.
local polled_at, uptime, pauses_at = unpack(call('HMGET', meta, 'polled_at', 'uptime', 'pauses_at'))
local elapsed = math.max(math.min(now - (tonumber(polled_at) or now), BEAT_TTL), 0)
call('HSET', meta, 'polled_at', now, 'uptime', (tonumber(uptime) or 0) + elapsed)

local result = {now = now, pauses_at = pauses_at, peers = {}, rivals_seen = 0, settled = true}
local rivals, known_beats = {}, load_beats()
for id, peer in pairs(known_beats) do
  if id ~= input.beat then
    if is_live(peer) and peer.ready then table.insert(result.peers, id) end
    if (peer.busy_until or 0) > now then result.settled = false end
    result.rivals_seen = math.max(result.rivals_seen, peer.switched or 0)
    if peer.roster ~= beat.roster then
      result.rivals_seen = math.max(result.rivals_seen, peer.seen)
      rivals[peer.roster] = rivals[peer.roster] or is_live(peer) or nil
    end
  end
end

result.added_count = count_jobs_without_source()
known_beats[input.beat].left = nil
for _, source in ipairs(call('HKEYS', sources)) do
  if not has_reader(source, known_beats) then result.abandoned_source = source end
end

local function head(key)
  return tonumber(call('ZRANGE', key, 0, 0, 'WITHSCORES')[2]) or NEVER
end

-- One index at a time, the one that is further behind.
local configured = base .. 'due:' .. beat.roster
local configured_head, added_head = head(configured), head(due_added)
-- The jobs of a source that no beat reads are dropped before any added job is served.
if result.abandoned_source then added_head = math.max(added_head, now + 1) end
local index = added_head < configured_head and due_added or configured
result.earliest = math.min(configured_head, added_head)
result.wake = result.earliest
result.settled = result.settled and configured_head > now and limit > 0

local names = {}
if result.earliest <= now and limit > 0 then
  names = call('ZRANGEBYSCORE', index, '-inf', now, 'LIMIT', 0, limit)
  local hidden, claim_ends = {}, tostring(now + input.claim_ttl)
  for _, name in ipairs(names) do append(hidden, claim_ends, name) end
  call_with('ZADD', index, hidden)
  result.names, result.states = names, call_with('HMGET', jobs, names)
  if index == due_added then result.specs = call_with('HMGET', specs, names) end
  if call('EXISTS', base .. 'paused') == 1 then
    result.paused = call_with('HMGET', base .. 'paused', names)
  end
  result.contested = {}
  for roster in pairs(rivals) do
    for i, timing in ipairs(call_with('HMGET', base .. 'declared:' .. roster, names)) do
      local state = timing and read_state(result.states[i])
      if state and state.timing == timing then table.insert(result.contested, names[i]) end
    end
  end
  result.wake = math.min(head(configured), head(due_added))
end

if limit > 0 then beat.busy_until = #names > 0 and now + input.claim_ttl or nil end
beat.ready, beat.left = true, nil
save_own_beat(beat)
result.has_overdue = not is_held and head(base .. 'watch') <= now
result.is_on_hold = is_held
local parked_wake = limit > 0 and math.min(head(base .. 'lines'), head(base .. 'to_send')) or NEVER
result.has_parked, result.wake = parked_wake <= now, math.min(result.wake, parked_wake)
return reply(result)
