-- The runs of a job with `each_host`. The key of each ends with '@' and its host.
local CHECKED_IN_WITHIN = 3000

-- Workers begin to take messages from their host's own queue once their queue is in `host_queues`.
local function note_hosts(job, queue, count)
  call('SADD', host_queues, queue)
  local stats = load_stats(job)
  if stats.host_queue ~= queue or count > (stats.hosts or 0) then
    stats.host_queue, stats.hosts = queue, math.max(count, stats.hosts or 0)
    save_stats(job, stats)
  end
end

-- Closes a run that is not running, if its host has gone, also if that has joined anew since.
-- Returns its record if so.
local function close_if_host_is_gone(job, key, run)
  local name = host_of(key)
  local queue = name and load_stats(job).host_queue
  if not queue then return nil end
  local host = parse(call('HGET', hosts_key(queue), name))
  if host and is_present(host) and host.since <= run.sent then return nil end
  local ending = {outcome = run.attempted and 'lost' or 'missed', reason = 'host_gone'}
  run.started, run.pid = nil, nil
  close_for_good(job, key, run, ending)
  return ending
end

-- A store that is new, or back from an outage, can't tell the hosts until each could check in.
-- Returns when that is, if it is still to come.
local function await_hosts()
  local settled_at = note_contact() + math.min(math.floor(host_ttl / 2), CHECKED_IN_WITHIN)
  return settled_at > now and settled_at or nil
end

-- Gives the keys of the slot's runs on the hosts that are there, and on those that have gone since.
local function find_host_keys(queue_hosts, slot, delay)
  local due, present, gone = tonumber(slot) + delay, {}, {}
  for _, host in ipairs(queue_hosts) do
    local last_stay = host.last_stay
    local was_there = host.since <= due and due < host.seen + host.host_ttl
      or last_stay and last_stay.since <= due and due < last_stay.gone_at
    if host.since <= due and host.is_present then
      table.insert(present, slot .. '@' .. host.name)
    elseif was_there then
      table.insert(gone, slot .. '@' .. host.name)
    end
  end
  return present, gone
end
