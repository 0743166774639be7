-- Hands out the runs that a source has not been told of. They are set aside first, so that every
-- beat reports the same figures until one confirms them.
-- Input: source, limit; confirmed, a flat list of job and value from the last reply.
-- Reply: a flat list of job and 'slot count'. It is empty once all that was set aside is confirmed.
local unreported = base .. 'unreported:' .. input.source
local reporting = base .. 'reporting:' .. input.source
for i = 1, #input.confirmed, 2 do
  local job = input.confirmed[i]
  if call('HGET', reporting, job) == input.confirmed[i + 1] then call('HDEL', reporting, job) end
end
if #input.confirmed == 0 and call('EXISTS', unreported) == 1 then
  call('RENAMENX', unreported, reporting)
end
return reply(call('HRANDFIELD', reporting, input.limit, 'WITHVALUES'))
