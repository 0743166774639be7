-- Opens runs again that were claimed before the store lost data, so that each still gets a record:
-- from its message, from a worker's answer to the roll call, or else as lost.
-- Uses: beats, history, runs
-- Input: beat, epoch, seen; job, keys.
-- Reply: now; or rejoin.
local beat = load_own_beat()
if not beat then return reply({rejoin = true}) end
save_own_beat(beat)

local job, before_the_loss = input.job, (tonumber(call('HGET', meta, 'lost_at')) or now) - 1
for _, key in ipairs(input.keys) do
  if not find_run(job, key) and not call('ZSCORE', strays, stray_mark(job, key, 0)) then
    save_run(job, key, {state = SENT, sent = before_the_loss}, now + host_ttl)
  end
end
return reply({now = now})
