-- What beats are to deliver waits in outboxes: 'events', 'channel:NAME', 'mail:ADDRESS' and
-- 'ping:JOB'. Each is a stream of JSON texts. `outboxes` says when each may be taken.
local Outbox = {}

function Outbox.load(name)
  local state = parse(call('HGET', base .. 'outbox_states', name)) or {}
  if (state.saved_at or 0) <= now then return state end
  -- The clock was set back, so none of its times can be trusted.
  return {token = state.token, dropped = state.dropped, confirmed = state.confirmed}
end

function Outbox.save(name, state)
  local key = base .. 'outbox:' .. name
  if call('XLEN', key) > 0 then
    local due = math.max(
      state.gathered_at or 0, state.leased_until or 0, state.retry_at or 0, state.quiet_until or 0
    )
    call('ZADD', base .. 'outboxes', due, name)
  else
    call('DEL', key)
    call('ZREM', base .. 'outboxes', name)
    local pace = {rested_at = state.rested_at, quiet_until = state.quiet_until}
    state = (state.rested_at or 0) > now and pace or nil
  end
  if state then
    state.saved_at = now
    call('HSET', base .. 'outbox_states', name, cjson.encode(state))
  else
    call('HDEL', base .. 'outbox_states', name)
  end
end

-- An outbox keeps its newest `limit` texts, for `kept` after the last. It may be taken when none
-- has come for `lull`, or when the first has waited for `longest`.
function Outbox.terms(name)
  local kind = name:match('^%a+')
  if kind == 'events' then return {limit = 50000, kept = 7 * DAY, lull = 0, longest = 0} end
  if kind == 'mail' then return {limit = 1000, kept = 7 * DAY, lull = 0, longest = 0} end
  if kind == 'ping' then return {limit = 10, kept = DAY / 24, lull = 1000, longest = 1000} end
  return {limit = 10000, kept = 7 * DAY, lull = 2000, longest = 60000}
end

-- Returns the id of the last text.
function Outbox.post(name, texts)
  local key, terms, state = base .. 'outbox:' .. name, Outbox.terms(name), Outbox.load(name)
  local id
  for _, text in ipairs(texts) do id = call('XADD', key, '*', 'text', text) end
  state.dropped = (state.dropped or 0) + call('XTRIM', key, 'MAXLEN', terms.limit)
  call('PEXPIRE', key, terms.kept)
  state.gathering_since = state.gathering_since or now
  state.gathered_at = math.min(now + terms.lull, state.gathering_since + terms.longest)
  Outbox.save(name, state)
  return id
end

-- 'events' or 'mail'. A store that no beat has told yet keeps both.
function Outbox.is_delivered(kind) return call('SISMEMBER', base .. 'undelivered', kind) == 0 end

function Outbox.post_event(event)
  if Outbox.is_delivered('events') then Outbox.post('events', {cjson.encode(event)}) end
end
