-- Picks the jobs that no beat has seen, and those whose next slot is long past.
-- Uses: states
-- Input: jobs; before, a time.
-- Reply: new, behind.
local result = {new = {}, behind = {}}
for i, text in ipairs(call_with('HMGET', jobs, input.jobs)) do
  local state = read_state(text)
  if not text then
    table.insert(result.new, input.jobs[i])
  elseif not state or state.next < input.before then
    table.insert(result.behind, input.jobs[i])
  end
end
return reply(result)
