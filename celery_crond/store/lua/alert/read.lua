-- Reads how some outboxes are doing.
-- Uses: outboxes
-- Input: outboxes.
-- Reply: for each, waiting, and error and failing_since if its last delivery failed.
local found = {}
for i, name in ipairs(input.outboxes) do
  local state = Outbox.load(name)
  local waiting = call('XLEN', base .. 'outbox:' .. name)
  found[i] = {waiting = waiting, error = state.error, failing_since = state.failing_since}
end
return reply(found)
