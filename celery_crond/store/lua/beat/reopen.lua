-- Opens runs again that were claimed before the store lost data, so that each still gets a record:
-- from its message, from a worker's answer to the roll call, or else as lost.
-- Uses: beats, registry, history, runs, serving, host_runs
-- Input: beat, epoch, seen; job, slots; each_host, an `EachHost` of store/claims.py.
-- Reply: now; or rejoin.
local beat = load_own_beat()
if not beat then return reply({rejoin = true}) end
save_own_beat(beat)

local job, before_the_loss = input.job, (tonumber(call('HGET', meta, 'lost_at')) or now) - 1
local each_host = input.each_host
local queue_hosts = each_host and load_hosts(each_host.queue)
if each_host then note_hosts(job, each_host.queue, #queue_hosts) end
for _, slot in ipairs(input.slots) do
  local keys = each_host and find_host_keys(queue_hosts, slot, each_host.delay) or {slot}
  for _, key in ipairs(keys) do
    if not find_run(job, key) and not call('ZSCORE', strays, stray_mark(job, key, 0)) then
      save_run(job, key, {state = SENT, sent = before_the_loss}, now + host_ttl)
    end
  end
end
return reply({now = now})
