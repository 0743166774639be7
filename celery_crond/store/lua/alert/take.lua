-- Leases an outbox to one caller, and reads a page of it. That caller may ask for further pages.
-- Uses: outboxes
-- Input: outbox, token, lease, limit; after, the id at which the last page ended; skips_gathering,
--   for a single pass, which can't wait for more to come.
-- Reply: false; or items, each [id, text], dropped, now and rested_at.
local name, state = input.outbox, Outbox.load(input.outbox)
if state.token ~= input.token then
  local due = math.max(state.leased_until or 0, state.retry_at or 0, state.quiet_until or 0)
  due = input.skips_gathering and due or math.max(due, state.gathered_at or 0)
  if input.after or due > now then return reply(false) end
  state.gathering_since = nil
end
state.token, state.leased_until = input.token, now + input.lease

local first, items = input.after and '(' .. input.after or '-', {}
local entries = call('XRANGE', base .. 'outbox:' .. name, first, '+', 'COUNT', input.limit)
for i, entry in ipairs(entries) do items[i] = {entry[1], entry[2][2]} end
Outbox.save(name, state)
return reply({items = items, dropped = state.dropped or 0, now = now, rested_at = state.rested_at})
