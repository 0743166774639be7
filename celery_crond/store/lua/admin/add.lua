-- Stores jobs that are added at run time. A spec is 'since timing', a tab, and its JSON.
-- Uses: beats, states
-- Input: jobs, each [name, JSON, delay, first state]; dry, to store nothing.
-- Reply: refused, each [name, the name in its way]. If any is refused, none is stored.
local specs, spellings, due = base .. 'specs', base .. 'spellings', base .. 'due:added'
local live, refused = live_rosters(), {}
for _, job in ipairs(input.jobs) do
  local twin = call('HGET', spellings, job[1]:lower()) or job[1]:lower()
  if is_configured(job[1], live) then
    table.insert(refused, {job[1], job[1]})
  elseif twin ~= job[1] and call('HEXISTS', specs, twin) == 1 then
    table.insert(refused, {job[1], twin})
  end
end
if #refused > 0 or input.dry then return reply({refused = refused}) end

stamp_format()
for _, job in ipairs(input.jobs) do
  local name, json, delay, first = unpack(job)
  local timing = read_state(first).timing
  local since, old_timing = (call('HGET', specs, name) or ''):match('^(%d+) ([^\t]*)')
  call('HSET', specs, name, (old_timing == timing and since or now) .. ' ' .. timing .. '\t' .. json)
  if name ~= name:lower() then call('HSET', spellings, name:lower(), name) end
  call('HSETNX', jobs, name, first)
  local wake = first_wake(read_state(call('HGET', jobs, name)), timing, delay)
  call('ZADD', due, wake, name)
  if wake < NEVER then call('ZREM', base .. 'undeclared', name) end
end
return reply({refused = refused})
