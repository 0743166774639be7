-- Keeps what beats have learnt of workers with no gate, and reads how far some lanes have come.
-- Input: ungated, the queues that such a worker serves now; gated, those that only others serve;
--   lanes, the names of some lanes.
-- Reply: lost_at; unsafe_until, by queue; lanes, for each when its newest arrival was sent.
local ungated = base .. 'ungated'
for _, queue in ipairs(input.ungated) do
  stamp_format()
  call('HSET', ungated, queue, cjson.encode({seen = now}))
end
for _, queue in ipairs(input.gated) do
  local sighting = parse(call('HGET', ungated, queue))
  -- Not at once, as a worker that is busy may fail to answer.
  if sighting and not sighting.gone_at and now - sighting.seen >= 2 * host_ttl then
    sighting.gone_at = now
    call('HSET', ungated, queue, cjson.encode(sighting))
  end
end

local result = {unsafe_until = {}, lanes = {}}
result.lost_at = tonumber(call('HGET', meta, 'lost_at')) or 0
local flat = call('HGETALL', ungated)
for i = 1, #flat, 2 do
  result.unsafe_until[flat[i]] = (parse(flat[i + 1]) or {}).gone_at or NEVER
end
for i, lane in ipairs(input.lanes) do
  result.lanes[i] = tonumber(call('ZSCORE', base .. 'lanes', lane)) or 0
end
return reply(result)
