-- Called with a job's lock held, before and after the body. Notes how far the job's last real run
-- reached, unless this run was due before that.
-- Uses: history
-- Input: job, key; due, if the run may be dropped.
-- Reply: piled_up.
local stats = load_stats(input.job)
if input.due and stats.ended_key ~= input.key and input.due < (stats.ended_at or 0) then
  return reply({piled_up = true})
end
stats.ended_at, stats.ended_key = now, input.key
save_stats(input.job, stats)
return reply({piled_up = false})
