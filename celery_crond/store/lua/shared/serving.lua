-- The part of the host registry that says which hosts serve a queue, for jobs with `each_host`.
-- A host's record has `since`, `seen`, and the `worker` that last checked in with its `host_ttl`.
-- One that has gone and come back also has its `last_stay`, from `since` until `gone_at`.
local workers, serving, host_queues = base .. 'workers', base .. 'serving', base .. 'host_queues'

local function hosts_key(queue) return base .. 'serving:' .. queue end

-- A host stays for `host_ttl` after its last worker, so that a restart costs it no run.
local function is_present(host)
  if now - host.seen < host.host_ttl then return true end
  local worker = parse(call('HGET', workers, host.worker))
  local has_left_the_queue = worker and worker.seen > host.seen
  -- Its keeper speaks for a worker whose task holds the GIL.
  return not has_left_the_queue and find_worker(host.worker, host.host_ttl) ~= 'absent'
end

-- Each has `name` and `is_present` too. Those that are gone stay until a beat forgets them.
local function load_hosts(queue)
  local found, flat = {}, call('HGETALL', hosts_key(queue))
  for i = 1, #flat, 2 do
    local host = parse(flat[i + 1])
    if host then
      host.name, host.is_present = flat[i], is_present(host)
      table.insert(found, host)
    end
  end
  return found
end
