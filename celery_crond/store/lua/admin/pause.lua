-- Pauses or resumes a job. A resumed pause stays until a beat has passed over its slots.
-- Uses: states
-- Input: job, note, by; resume.
-- Reply: whether the job was paused before.
local paused = base .. 'paused'
local pause = parse(call('HGET', paused, input.job))
local was_paused = pause ~= nil and not pause.resumed
if input.resume and not was_paused then return reply(false) end
stamp_format()
pause = {
  since = was_paused and pause.since or now, resumed = input.resume and now or nil,
  note = input.note, by = input.by,
}
call('HSET', paused, input.job, cjson.encode(pause))
note_pauses_changed()
return reply(was_paused)
