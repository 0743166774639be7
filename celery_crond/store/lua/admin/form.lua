-- Moves a form of the web page on, if it is at the expected stage. It can be repeated.
-- Input: id; record, what it is to become; follows, the stage that it must be at, unless it is
--   new; lifetime.
-- Reply: its record as it is now, or false.
local key = base .. 'form:' .. input.id
local stored = parse(call('GET', key))
if input.record and (stored and stored.stage) == input.follows then
  stamp_format()
  stored = input.record
  call('SET', key, cjson.encode(stored), 'PX', input.lifetime)
end
return reply(stored or false)
