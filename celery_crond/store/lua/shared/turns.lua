-- How far a line's last real run reached. A run that was due before that has piled up.
-- Uses: stats

-- The record that says when the line's last real run ended: `ended_at` and `ended_key`.
local function load_last_turn(job, key, stats)
  if not host_of(key) then return stats end
  return parse(call('GET', base .. 'turn:' .. line_of(job, key))) or {}
end

-- `turn` is a `Turn` of store/turns.py. Returns whether its run has piled up instead.
local function note_turn(turn)
  local job, key = turn.job, turn.key
  local last = load_last_turn(job, key, load_stats(job))
  if turn.due and last.ended_key ~= key and turn.due < (last.ended_at or 0) then return true end
  last.ended_at, last.ended_key = now, key
  if host_of(key) then
    call('SET', base .. 'turn:' .. line_of(job, key), cjson.encode(last), 'PX', DAY)
  else
    save_stats(job, last)
  end
  return false
end
