-- Reads the figures of some groups.
-- Uses: added
-- Input: groups, their keys; '' stands for the added jobs that are in no group.
-- Reply: for each [how many jobs it has, a flat list of outcome and count].
local rows = {}
for i, group in ipairs(input.groups) do
  local count = call('HLEN', base .. 'group:' .. group)
  if group == '' then count = call('HLEN', specs) - call('HLEN', owners) end
  rows[i] = {count, call('HGETALL', base .. 'totals:' .. group)}
end
return reply(rows)
