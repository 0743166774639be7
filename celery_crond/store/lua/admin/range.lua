-- Reads one page of a sorted set, from its highest score down.
-- Input: key; highest, the score to begin at; offset, limit.
-- Reply: the members.
local key, highest = base .. input.key, input.highest or '+inf'
return reply(call('ZREVRANGEBYSCORE', key, highest, '-inf', 'LIMIT', input.offset, input.limit))
