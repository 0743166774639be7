-- Called with a job's lock held, before and after the body. Notes how far the job's last real run
-- reached, unless this run was due before that.
-- Uses: history, runs
-- Input: job, key; due, if the run may be dropped.
-- Reply: piled_up.
local job, key = input.job, input.key
local turn = load_last_turn(job, key, load_stats(job))
if input.due and turn.ended_key ~= key and input.due < (turn.ended_at or 0) then
  return reply({piled_up = true})
end
turn.ended_at, turn.ended_key = now, key
save_last_turn(job, key, turn)
return reply({piled_up = false})
