-- Searches one page of the jobs for those that have run up to a slot that is still to come.
-- Uses: states
-- Input: cursor; after, a time.
-- Reply: cursor; jobs, those with a later checkpoint; has_later_event, whether a run of any job is
--   noted with a later time.
local cursor, items = unpack(call('HSCAN', jobs, input.cursor, 'COUNT', 1000))
local found = {}
for i = 1, #items, 2 do
  local checkpoint = tonumber(items[i + 1]:match('^%d+'))
  if checkpoint and checkpoint > input.after then table.insert(found, items[i]) end
end
local has_later_event = call('ZCOUNT', base .. 'active', math.max(input.after, now) + 1, '+inf') > 0
return reply({cursor = cursor, jobs = found, has_later_event = has_later_event})
