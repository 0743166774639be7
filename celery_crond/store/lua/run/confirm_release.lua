-- Notes that the broker has taken the messages of runs that the store handed out.
-- Uses: history, runs
-- Input: runs, each [job, key, the time at which it was handed out, when it expires or false].
for _, sent in ipairs(input.runs) do
  local job, key, sent_at, expires = unpack(sent)
  local run = load_run(job, key)
  if run and run.state == SENT and run.unconfirmed and run.due == sent_at then
    run.unconfirmed, run.expires = nil, expires or nil
    update_run(job, key, run)
    call('ZREM', to_send, run_field(job, key))
    if expires then call('ZADD', watch, 'LT', expires, run_field(job, key)) end
  end
end
return reply({})
