-- Reads one run, and the output that an attempt of it has shown.
-- Uses: history, runs
-- Input: job, key; token, that of the attempt, if it is not the run's last.
-- Reply: run, if it is open, or else record; text and size, as run/show_output.lua has them.
local run = load_run(input.job, input.key)
local token = input.token or run and run.token or ''
local text, size = unpack(call('HMGET', base .. 'output:' .. token, 'text', 'size'))
return reply({
  run = run, record = not run and find_recorded(input.job, input.key) or nil,
  text = text or '', size = tonumber(size) or 0,
})
