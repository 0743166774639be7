-- Stores jobs that are added at run time. A spec is 'since timing', a tab, and its JSON.
-- Uses: beats, states
-- Input: jobs, each [name, JSON, delay, first state]; dry, to store nothing.
-- Reply: refused, each [name, the name in its way]. If any is refused, none is stored.
local specs, spellings, due = base .. 'specs', base .. 'spellings', base .. 'due:added'
local live, refused = live_rosters(), {}
for _, job in ipairs(input.jobs) do
  local name = job[1]
  local twin = call('HGET', spellings, name:lower()) or name:lower()
  if is_configured(name, live) then
    table.insert(refused, {name, name})
  elseif twin ~= name and call('HEXISTS', specs, twin) == 1 then
    table.insert(refused, {name, twin})
  end
end
if #refused > 0 or input.dry then return reply({refused = refused}) end

stamp_format()
for _, job in ipairs(input.jobs) do
  local name, json, delay, first = unpack(job)
  local timing = read_state(first).timing
  local since, old_timing = (call('HGET', specs, name) or ''):match('^(%d+) ([^\t]*)')
  if old_timing ~= timing then since = now end
  call('HSET', specs, name, since .. ' ' .. timing .. '\t' .. json)
  if name ~= name:lower() then call('HSET', spellings, name:lower(), name) end
  call('HSETNX', jobs, name, first)
  local wake = first_wake(read_state(call('HGET', jobs, name)), timing, delay)
  call('ZADD', due, wake, name)
  if wake < NEVER then call('ZREM', base .. 'undeclared', name) end
end
return reply({refused = refused})
