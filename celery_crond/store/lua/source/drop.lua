-- Takes some jobs of a source that no beat reads any more out of the schedule. Like jobs that have
-- left the configuration, they keep their checkpoints until they are retired.
-- Uses: beats, added
-- Input: source, limit.
-- Reply: whether that was the end of the source.
if has_reader(input.source, load_beats()) then return reply(false) end
local group = 'source:' .. input.source
call('HDEL', groups, group)
local names = call('HRANDFIELD', base .. 'group:' .. group, input.limit)
for _, name in ipairs(names) do
  drop_spec(name)
  start_aging(name)
end
call_with('HDEL', base .. 'group:' .. group, names)
if #names > 0 then return reply(false) end
call('UNLINK', base .. 'unreported:' .. input.source, base .. 'reporting:' .. input.source)
call('DEL', base .. 'totals:' .. group)
return reply(call('HDEL', sources, input.source) == 1)
