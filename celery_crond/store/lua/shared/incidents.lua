-- An incident lasts from when something goes wrong with a job or a source until it is well again.
-- Each of the two gives one event, an `AlertEvent` of store/incidents.py.
-- Uses: outboxes
local Incident = {CALM = 3600000, RELAPSES_OF_FLAPPING = 2}

-- `seen_at` is given by a caller whose reading may be older than another's.
function Incident.note_trouble(kind, subject, event, seen_at)
  if not Outbox.is_delivered('events') then return end
  local incidents = base .. 'incidents:' .. kind
  local incident = parse(call('HGET', incidents, subject)) or {closed_at = 0}
  if incident.closed_at then
    if seen_at and seen_at < incident.closed_at and incident.closed_at <= now then return end
    local relapses = now - incident.closed_at < Incident.CALM and incident.relapses + 1 or 0
    incident = {since = now, count = 0, relapses = relapses}
    event.kind, event.subject, event.at = kind, subject, now
    event.is_flapping = relapses >= Incident.RELAPSES_OF_FLAPPING or nil
    Outbox.post_event(event)
  end
  incident.count, incident.seen_at = incident.count + 1, now
  call('HSET', incidents, subject, cjson.encode(incident))
end

-- What flaps counts as well only after a calm hour, so it gives no event until then.
function Incident.note_well(kind, subject, event)
  local incidents = base .. 'incidents:' .. kind
  local text = call('HGET', incidents, subject)
  local incident = text and parse(text)
  if not incident then return end
  local is_calm = now - (incident.closed_at or incident.seen_at) >= Incident.CALM
  local is_flapping = incident.relapses >= Incident.RELAPSES_OF_FLAPPING
  if not incident.closed_at and (is_calm or not is_flapping) then
    event.kind, event.subject, event.at, event.is_over = kind, subject, now, true
    event.since, event.count = incident.since, incident.count
    Outbox.post_event(event)
    call('HSET', incidents, subject, cjson.encode({closed_at = now, relapses = incident.relapses}))
  end
  if is_calm then call('HDEL', incidents, subject) end
end
