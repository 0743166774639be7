-- Searches one page of the open runs for those that were opened long ago and are not running.
-- Input: cursor; before, a time.
-- Reply: cursor, and the jobs of those runs.
local cursor, items = unpack(call('HSCAN', base .. 'runs', input.cursor, 'COUNT', 1000))
local found = {}
for i = 1, #items, 2 do
  local run = items[i + 1]
  local sent = tonumber(run:match('"sent":(%d+)')) or 0
  if sent < input.before and not run:find('"state":"running"', 1, true) then
    table.insert(found, items[i]:match('^%S+ (.*)$'))
  end
end
return reply({cursor = cursor, jobs = found})
