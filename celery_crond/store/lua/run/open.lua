-- Opens runs that no beat claims: an operator's, or one for a boot.
-- Uses: history, runs
-- Input: job, keys.
-- Reply: epoch.
stamp_format()
for _, key in ipairs(input.keys) do
  if not load_run(input.job, key) then
    save_run(input.job, key, {state = SENT, sent = now}, now + host_ttl)
  end
end
return reply({epoch = call('HGET', meta, 'epoch') or 'none'})
