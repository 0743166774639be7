-- The beat registry. A roster is one version of the configured schedule.
local beats, rosters = base .. 'beats', base .. 'rosters'
local BEAT_TTL, ROSTER_TTL = 5000, 60000

local function load_beats()
  local found, flat = {}, call('HGETALL', beats)
  for i = 1, #flat, 2 do found[flat[i]] = parse(flat[i + 1]) or {seen = 0, roster = ''} end
  return found
end

local function is_live(beat) return not beat.left and now - beat.seen < BEAT_TTL end

local function live_rosters()
  local found = {}
  for _, beat in pairs(load_beats()) do
    if is_live(beat) then table.insert(found, beat.roster) end
  end
  return found
end

-- The caller's record. It is nil if the store does not hold all that this beat was told.
local function load_own_beat()
  if call('HGET', meta, 'epoch') ~= input.epoch then return nil end
  local beat = parse(call('HGET', beats, input.beat))
  return beat and beat.seen >= input.seen and beat or nil
end

local function save_own_beat(beat)
  beat.seen = now
  call('HSET', beats, input.beat, cjson.encode(beat))
  call('ZADD', rosters, now, beat.roster)
end

-- A beat that is only silent still counts, until it is swept.
local function has_reader(source, known_beats)
  for _, beat in pairs(known_beats) do
    for _, name in ipairs(not beat.left and beat.sources or {}) do
      if name == source then return true end
    end
  end
  return false
end
