-- Reads the hosts that serve a queue now.
-- Uses: registry, serving
-- Input: queue.
-- Reply: each [name, since].
local found = {}
for _, host in ipairs(stored_format and load_hosts(input.queue) or {}) do
  if host.is_present then table.insert(found, {host.name, host.since}) end
end
return reply(found)
