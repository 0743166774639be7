-- Shows the newest output of a command that is running.
-- Uses: history, runs
-- Input: job, key, token; text; size, how many characters there have been in all.
local KEPT_AFTER_THE_END = 60000
local live, run = base .. 'output:' .. input.token, load_run(input.job, input.key)
if input.size > (tonumber(call('HGET', live, 'size')) or 0) then
  call('HSET', live, 'text', input.text, 'size', input.size)
end
local is_running = run and run.token == input.token and run.state == RUNNING
-- The attempt's end shortens this. It is for an attempt whose end the store never hears of.
call('PEXPIRE', live, is_running and 7 * DAY or KEPT_AFTER_THE_END)
return reply({})
