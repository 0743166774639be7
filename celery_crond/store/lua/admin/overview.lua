-- Reads what is known of the namespace as a whole.
-- Uses: beats
-- Input: recent, how many of the jobs with the newest events to name.
-- Reply: now, epoch, polled_at, beats, recent, added_lost, added_lost_at, resets, reset_at.
local known = {}
for _, beat in pairs(load_beats()) do
  beat.live = is_live(beat)
  table.insert(known, beat)
end
return reply({
  now = now, polled_at = tonumber(call('HGET', meta, 'polled_at')), beats = known,
  epoch = call('HGET', meta, 'epoch') or nil,
  added_lost = tonumber(call('HGET', meta, 'added_lost')),
  added_lost_at = tonumber(call('HGET', meta, 'added_lost_at')),
  resets = tonumber(call('HGET', meta, 'resets')),
  reset_at = tonumber(call('HGET', meta, 'reset_at')),
  recent = input.recent > 0 and call('ZREVRANGE', base .. 'active', 0, input.recent - 1) or {},
})
