-- Notes that a beat has stopped, so that others need not wait to find that out.
-- Uses: beats
-- Input: beat.
local beat = parse(call('HGET', beats, input.beat))
if beat then
  beat.left = true
  save_own_beat(beat)
end
return reply({})
