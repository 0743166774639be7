-- Reads who did what.
-- Input: job, unless it is the whole fleet's record that is wanted.
-- Reply: the records, newest first.
return reply(call('LRANGE', base .. 'actions' .. (input.job and ':' .. input.job or ''), 0, -1))
