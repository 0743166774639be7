-- Gives jobs the places that another scheduler has left them in. A job moves on past what that one
-- has sent. It moves back only if nothing has happened to it here, so no slot is sent twice.
-- Uses: states, names, added
-- Input: jobs, each [name, state]; dry, to store nothing.
-- Reply: the names of those that moved.
local lost_at = tonumber(call('HGET', meta, 'lost_at')) or -NEVER
local moved, indexes = {}, {due_added}
for _, roster in ipairs(call('ZRANGE', base .. 'rosters', 0, -1)) do
  table.insert(indexes, base .. 'due:' .. roster)
end

local function is_untouched(name)
  return call('HEXISTS', base .. 'stats', name) + call('HEXISTS', base .. 'edits', name)
    + call('EXISTS', base .. 'open:' .. name) == 0
end

local function may_move(name, stored, offered)
  if stored.timing ~= offered.timing or stored.pending ~= '' then return false end
  if offered.checkpoint >= stored.checkpoint then return offered.checkpoint > stored.checkpoint end
  -- What was sent before the store lost data has left no trace in it.
  return offered.checkpoint > lost_at and is_untouched(name)
end

for _, job in ipairs(input.jobs) do
  local name, text = unpack(job)
  local stored = read_state(call('HGET', jobs, name))
  if not stored or may_move(name, stored, read_state(text)) then
    table.insert(moved, name)
    if not input.dry then
      stamp_format()
      call('HSET', jobs, name, text)
      index_name(name)
      for _, index in ipairs(indexes) do call('ZADD', index, 'XX', now, name) end
      if not stored then start_aging(name) end
    end
  end
end
return reply(moved)
