-- Which version of a crontab line is in force. One stays so for as long as a live beat has it and
-- serves it. Another then takes over where that left off.
local STARVED, STANDBY_RECHECK = 5000, 1000

local function is_served(family, known_beats)
  for _, beat in pairs(known_beats) do
    if is_live(beat) and has_version(beat.edition, family.name, family.version) then
      local wake = tonumber(call('ZSCORE', base .. 'due:' .. beat.roster, family.name)) or now
      if now - wake < STARVED then return true end
    end
  end
  return false
end

-- The runs that a beat claimed, and did not confirm, are sent again as parked ones are.
local function requeue_pending(job, state)
  for slot in state.pending:gmatch('%S+') do
    for _, key in ipairs(find_claimed_keys(job, slot)) do
      local run = load_run(job, key)
      if run and not has_reached_gate(run) then
        run.unconfirmed = true
        update_run(job, key, run)
        call('ZADD', to_send, now, run_field(job, key))
      end
    end
  end
end

local function inherit_progress(job, former)
  local text = call('HGET', jobs, former)
  local state, own = read_state(text), read_state(call('HGET', jobs, job))
  if not state then return end
  requeue_pending(former, state)
  text = text:match('^[^\t]*')
  call('HSET', jobs, former, text)
  -- A store that went back in time has forgotten that this takeover happened before.
  local is_outdated = own and own.checkpoint > state.checkpoint
    and state.checkpoint < (tonumber(call('HGET', meta, 'lost_at')) or 0)
  if not is_outdated then call('HSET', jobs, job, text) end
  index_name(job)
end

local function inherit_pause(job, former)
  local pause = call('HGET', base .. 'paused', former)
  if pause then
    call('HSET', base .. 'paused', job, pause)
    call('HDEL', base .. 'paused', former)
    note_pauses_changed()
  end
  return pause and not (parse(pause) or {}).resumed
end

-- Nil if this version may be claimed. Otherwise, when its beat is to look at it again. If it has
-- just taken over from a line of another name, there follows [job, that name, is_paused].
local function await_force(job, version)
  local family, id = load_family(job)
  if not family or family.name == job and family.version == version then return nil end
  if is_served(family, load_beats()) then return now + STANDBY_RECHECK end
  local takeover
  if family.name ~= job then
    inherit_progress(job, family.name)
    takeover = {job, family.name, inherit_pause(job, family.name)}
  end
  family.name, family.version = job, version
  save_family(id, family)
  return now, takeover
end
