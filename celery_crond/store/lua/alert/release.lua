-- Ends a lease. After an error, the wait is a tenth of the time for which the outbox has failed.
-- Uses: outboxes
-- Input: outbox, token; error.
-- Reply: whether that is a new error.
local SHORTEST_WAIT, LONGEST_WAIT = 1000, 600000
local state = Outbox.load(input.outbox)
if state.token ~= input.token then return reply(false) end
local is_news = input.error ~= nil and input.error ~= state.error
state.token, state.leased_until = nil, nil
if input.error then
  state.error, state.failing_since = input.error, state.failing_since or now
  local wait = math.floor((now - state.failing_since) / 10)
  state.retry_at = now + math.min(math.max(wait, SHORTEST_WAIT), LONGEST_WAIT)
end
Outbox.save(input.outbox, state)
return reply(is_news)
