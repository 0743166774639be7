-- Closes a run whose message was thrown away before the gate, unless another copy got through.
-- Uses: history, runs
-- Input: job, key, attempt, ending; final, if no other copy may start it later.
-- Reply: closed.
local job, key = input.job, input.key
local run, given_up_text = find_run(job, key)
if not run or input.attempt <= (run.attempt or -1) then return reply({closed = false}) end
if given_up_text then revive(job, key, run, given_up_text) end
if input.final then
  close_run(job, key, run, input.ending)
else
  give_up(job, key, run, input.ending)
end
return reply({closed = true})
