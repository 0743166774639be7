-- Reads the jobs' names in alphabetical order.
-- Uses: names
-- Input: after, the sort key of the last that was read; limit.
-- Reply: keys; total, how many jobs have a state; is_complete, whether `names` has them all.
local first = input.after and '(' .. input.after or '-'
return reply({
  keys = call('ZRANGEBYLEX', sorted_names, first, '+', 'LIMIT', 0, input.limit),
  total = call('HLEN', base .. 'jobs'), is_complete = has_all_names(),
})
