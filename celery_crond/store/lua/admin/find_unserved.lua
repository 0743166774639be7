-- Picks the jobs that no beat has seen, and those whose oldest unsent slot is long past.
-- Uses: states
-- Input: jobs; before, a time.
-- Reply: new, behind.
local function oldest_unsent(state)
  return math.min(state.next, tonumber(state.pending:match('^%S+')) or NEVER)
end

local result = {new = {}, behind = {}}
for i, text in ipairs(call_with('HMGET', jobs, input.jobs)) do
  local state = read_state(text)
  if not text then
    table.insert(result.new, input.jobs[i])
  elseif not state or oldest_unsent(state) < input.before then
    table.insert(result.behind, input.jobs[i])
  end
end
return reply(result)
