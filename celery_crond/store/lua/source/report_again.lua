-- Has a source told once more of one-offs that it takes for unsent, and that the store has sent.
-- Uses: states, added
-- Input: source; one_offs, each [name, its time].
for _, one_off in ipairs(input.one_offs) do
  local name, time = unpack(one_off)
  local state = read_state(call('HGET', jobs, name))
  local stored_time = state and tonumber(state.timing:match('once|.*|(%d+)$'))
  if stored_time == time and state.checkpoint >= time then
    note_unreported(input.source, name, time, 0)
  end
end
return reply({})
