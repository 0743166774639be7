-- Extends the leases of deliveries that are still going on.
-- Uses: outboxes
-- Input: leases, each [outbox, token]; lease.
for _, lease in ipairs(input.leases) do
  local name, token = unpack(lease)
  local state = Outbox.load(name)
  if state.token == token then
    state.leased_until = now + input.lease
    Outbox.save(name, state)
  end
end
return reply({})
