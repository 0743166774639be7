-- Reads how some outboxes are doing.
-- Uses: outboxes
-- Input: outboxes.
-- Reply: for each, waiting, and error and failing_since if its last delivery failed.
local LONGEST_UNTRIED = 900000
local found = {}
for i, name in ipairs(input.outboxes) do
  local state = Outbox.load(name)
  -- No beat has the channel any more, so its last error is no news.
  if now - (state.retry_at or now) > LONGEST_UNTRIED then state = {} end
  local waiting = call('XLEN', base .. 'outbox:' .. name)
  found[i] = {waiting = waiting, error = state.error, failing_since = state.failing_since}
end
return reply(found)
