-- Registers a beat, and starts a new epoch if the store is new or has forgotten something.
-- Uses: beats, recovery, added
-- Input: beat, record, history_limit, new_epoch; epoch, seen, added_count and resets from the
--   beat's last calls.
-- Reply: now, epoch, forgot, added_lost, resets.
stamp_format()
for _, kind in ipairs(input.record.delivers) do call('SREM', base .. 'undelivered', kind) end
local epoch, swept_until = unpack(call('HMGET', meta, 'epoch', 'swept_until'))
-- A beat that was silent for long was removed on purpose. Any other loss is the store's.
local was_swept = epoch == input.epoch and call('HEXISTS', beats, input.beat) == 0
  and (tonumber(swept_until) or 0) >= input.seen
local forgot = input.epoch ~= '' and not was_swept and not load_own_beat()
if not epoch or (forgot and epoch == input.epoch) then
  if forgot then note_loss(input.seen) end
  epoch = input.new_epoch
  call('HSET', meta, 'epoch', epoch, 'epoch_since', now)
end
local resets = tonumber(call('HGET', meta, 'resets')) or 0
if forgot then
  count_reset(input.seen)
  -- The count of the earlier ones may be among what was lost.
  resets = math.max(tonumber(call('HGET', meta, 'resets')), input.resets + 1)
  call('HSET', meta, 'resets', resets)
end
call('HSET', meta, 'history_limit', input.history_limit)
-- A timing that it had until now counts as declared until now.
local former = parse(call('HGET', beats, input.beat))
if former then
  input.record.switched = former.roster ~= input.record.roster and now or former.switched
end
save_own_beat(input.record)

-- No beat can bring these back, so the loss is reported until an operator acknowledges it.
local added_lost = forgot and math.max(input.added_count - count_jobs_without_source(), 0) or 0
if added_lost > (tonumber(call('HGET', meta, 'added_lost')) or 0) then
  call('HSET', meta, 'added_lost', added_lost, 'added_lost_at', now)
end
return reply({now = now, epoch = epoch, forgot = forgot, added_lost = added_lost, resets = resets})
