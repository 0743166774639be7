-- The host registry. A missing marker means something only if markers could be written throughout
-- its lifetime, so every contact is noted, and a long silence starts that count again.
local hosts = base .. 'hosts'

local function note_contact()
  local contact_at, reachable_since = unpack(call('HMGET', meta, 'contact_at', 'reachable_since'))
  local since = tonumber(reachable_since)
  if not since or now - (tonumber(contact_at) or 0) > host_ttl / 2 then since = now end
  call('HSET', meta, 'contact_at', now, 'reachable_since', since)
  return since
end

local function mark_worker(worker)
  stamp_format()
  note_contact()
  local marker = {host = worker.host, pid = worker.pid, seen = now, expires = now + host_ttl}
  call('HSET', hosts, worker.id, cjson.encode(marker))
end

-- 'present' with the marker, 'absent', or 'unsettled'.
local function find_worker(id, lifetime)
  local since = note_contact()
  local marker = parse(call('HGET', hosts, id))
  if marker and marker.expires > now then return 'present', marker end
  return now - since >= (lifetime or host_ttl) and 'absent' or 'unsettled'
end
