-- Forgets the hosts that have gone. One that may have its own queue goes only after that does.
-- Uses: registry, serving
-- Input: limit; deleted, each [queue, host] whose own queue the caller has deleted.
-- Reply: each [queue, host] whose own queue is to be deleted.
local is_deleted, to_delete = {}, {}
for _, pair in ipairs(input.deleted) do is_deleted[pair[2] .. ' ' .. pair[1]] = true end

for _, member in ipairs(call('ZRANGEBYSCORE', serving, '-inf', now, 'LIMIT', 0, input.limit)) do
  local name, queue = member:match('^(%S*) (.*)$')
  local host = parse(call('HGET', hosts_key(queue), name))
  if host and is_present(host) then
    call('ZADD', serving, now + math.floor(host.host_ttl / 4), member)
  elseif is_deleted[member] or call('SISMEMBER', host_queues, queue) == 0 then
    call('HDEL', hosts_key(queue), name)
    call('ZREM', serving, member)
  else
    table.insert(to_delete, {queue, name})
  end
end
return reply(to_delete)
