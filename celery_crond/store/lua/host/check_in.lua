-- A worker says which queues it serves, and which crontab lines it has.
-- Uses: registry, serving, families
-- Input: worker; queues, for how long it has served each; edition and refusal, of its crontabs;
--   is_expected, if its configuration has jobs; leaving, to remove its record.
-- Reply: host_queues, those of its queues for which its host has runs of its own; lacks_edition.
local SAMPLE, KEPT = 10, 7 * DAY
local result, worker = {host_queues = {}}, input.worker
-- A worker that merely has the package installed leaves nothing in Redis.
if not stored_format and not input.is_expected then return reply(result) end
if input.leaving then
  call('HDEL', workers, worker.id)
  return reply(result)
end
stamp_format()
note_contact()

local record = {
  host = worker.host, pid = worker.pid, seen = now, host_ttl = host_ttl, queues = input.queues,
  edition = input.edition, refusal = input.refusal,
}
call('HSET', workers, worker.id, cjson.encode(record))

local function renew_host(queue, since)
  local known = parse(call('HGET', hosts_key(queue), input.host))
  local host = {since = since, seen = now, worker = worker.id, host_ttl = host_ttl}
  if known and since - known.seen < known.host_ttl then
    host.since, host.last_stay = math.min(since, known.since), known.last_stay
  elseif known then
    host.last_stay = {since = known.since, gone_at = known.seen + known.host_ttl}
  end
  call('HSET', hosts_key(queue), input.host, cjson.encode(host))
end

for queue, age in pairs(input.queues) do
  renew_host(queue, now - age)
  call('ZADD', serving, now + host_ttl, input.host .. ' ' .. queue)
  call('PEXPIRE', hosts_key(queue), KEPT)
  if call('SISMEMBER', host_queues, queue) == 1 then table.insert(result.host_queues, queue) end
end
call('PEXPIRE', serving, KEPT)

local sample = call('HRANDFIELD', workers, SAMPLE, 'WITHVALUES')
for i = 1, #sample, 2 do
  local other = parse(sample[i + 1])
  if not other or now - other.seen > other.host_ttl then call('HDEL', workers, sample[i]) end
end
result.lacks_edition = input.edition ~= nil and not keep_edition(input.edition)
return reply(result)
