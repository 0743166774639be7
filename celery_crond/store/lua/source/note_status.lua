-- Records how a beat's last look at a source went.
-- Uses: added
-- Input: source, beat; error, host and grace if it failed, or else problems.
local record = parse(call('HGET', sources, input.source)) or {}
if not input.error then
  record.read_at, record.read_by = now, input.beat
  record.error, record.host, record.failing_since = nil, nil, nil
  record.problems = input.problems
-- While another beat can read the source, its jobs are up to date.
elseif record.read_by == input.beat or now - (record.read_at or 0) > input.grace then
  record.error, record.host = input.error, input.host
  record.failing_since = record.failing_since or now
end
stamp_format()
call('HSET', sources, input.source, cjson.encode(record))
return reply(true)
