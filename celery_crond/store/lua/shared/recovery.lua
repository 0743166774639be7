-- A store that was restarted, or that failed over, may have gone back in time. So it holds a roll
-- call: for a few seconds no run is sent or admitted, and keepers tell it what they have run.
-- Uses: outboxes
local runners, unheard = base .. 'runners', base .. 'unheard'
local ROLL_CALL, AT_WORK_WITHIN = 3000, 10000

local function begin_roll_call()
  call('HSET', meta, 'roll_call', now, 'held_until', now + ROLL_CALL)
  call('DEL', unheard)
  -- Those that were at work when the store last heard from anyone.
  local newest = tonumber(call('ZREVRANGE', runners, 0, 0, 'WITHSCORES')[2]) or 0
  newest = math.max(newest, tonumber(call('HGET', meta, 'polled_at')) or 0)
  for _, id in ipairs(call('ZRANGEBYSCORE', runners, newest - AT_WORK_WITHIN, '+inf')) do
    call('SADD', unheard, id)
  end
end

local function notice_restart()
  local server, known = read_server_id(), call('HGET', meta, 'server')
  if server and server ~= known then
    if known then begin_roll_call() end
    call('HSET', meta, 'server', server)
  end
end

local function is_on_hold()
  notice_restart()
  local left = (tonumber(call('HGET', meta, 'held_until')) or 0) - now
  return left > 0 and left <= ROLL_CALL  -- More is left only if the clock was set back.
end

-- Many may find the same loss. Only the first of them counts it.
local function count_reset(known_at)
  if known_at < (tonumber(call('HGET', meta, 'reset_at')) or 0) then return end
  call('HSET', meta, 'reset_at', now)
  call('HINCRBY', meta, 'resets', 1)
  Outbox.post_event({kind = 'store', subject = '', at = now})
end

-- The caller knows of something that happened at `known_at`, and the store does not.
local function note_loss(known_at)
  notice_restart()
  -- A loss that is known already explains it, so a later restart may have lost nothing.
  if known_at < (tonumber(call('HGET', meta, 'lost_at')) or 0) then return end
  if (tonumber(call('HGET', meta, 'roll_call')) or 0) <= known_at then begin_roll_call() end
  call('HSET', meta, 'lost_at', call('HGET', meta, 'roll_call'))
  count_reset(known_at)
end

-- Whether the run may have started on a worker that has not answered the roll call.
local function is_in_doubt(run)
  local lost_at, roll_call = unpack(call('HMGET', meta, 'lost_at', 'roll_call'))
  return lost_at and lost_at == roll_call and run.sent < tonumber(lost_at)
    and call('EXISTS', unheard) == 1
end
