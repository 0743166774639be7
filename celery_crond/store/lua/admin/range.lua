-- Reads one page of a sorted set, from its highest score down. It goes by rank, as Redis would take
-- a step for each member that an offset passes. Ranks count from the lowest score, so that no member
-- is missed if others are removed between two pages.
-- Input: key; limit; left, from the last page's reply; within, to leave out the scores that are
--   more than that after now.
-- Reply: members; left, how many there are below them.
local key, highest = base .. input.key, input.within and now + input.within or '+inf'
local count = math.min(call('ZCOUNT', key, '-inf', highest), input.left or math.huge)
local left, members = math.max(count - input.limit, 0), {}
local upwards = count > 0 and call('ZRANGE', key, left, count - 1) or {}
for i = #upwards, 1, -1 do table.insert(members, upwards[i]) end
return reply({members = members, left = left})
