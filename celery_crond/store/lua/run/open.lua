-- Opens runs that no beat claims: an operator's, or one for a boot.
-- Uses: registry, history, runs, parking, serving, host_runs
-- Input: job, keys; parking, a `Parking` of store/line.py; leaders, how many are sent in any case;
--   queue, the job's, if the runs are for one of its hosts.
-- Reply: epoch, and sent: how many of the runs the caller is to send.
stamp_format()
local job, sent = input.job, #input.keys
note_if_unknown(job)
if input.queue then note_hosts(job, input.queue, call('HLEN', hosts_key(input.queue))) end
if may_park_unsent(job, input.parking) then
  -- If the line has run out meanwhile, no worker has a message from which to make the next.
  sent = call('EXISTS', base .. 'line:' .. line_of(job, input.keys[1])) == 1 and input.leaders or 1
end
for i, key in ipairs(input.keys) do
  if not load_run(job, key) then
    if i <= sent then
      save_run(job, key, {state = SENT, sent = now}, now + host_ttl)
    else
      open_in_line(job, key)
    end
  end
end
return reply({epoch = call('HGET', meta, 'epoch') or 'none', sent = sent})
