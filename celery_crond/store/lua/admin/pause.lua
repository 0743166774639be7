-- Pauses or resumes a job. A resumed pause stays until a beat has passed over its slots.
-- Uses: states, families
-- Input: job, note, by; resume.
-- Reply: whether the job was paused before.
local paused, family = base .. 'paused', load_family(input.job)
-- Of a crontab line, it is the version in force that runs. That hands its pause on to the next.
local job = family and family.name or input.job
local pause = parse(call('HGET', paused, job))
local was_paused = pause ~= nil and not pause.resumed
if input.resume and not was_paused then return reply(false) end
stamp_format()
pause = {
  since = was_paused and pause.since or now, resumed = input.resume and now or nil,
  note = input.note, by = input.by,
}
call('HSET', paused, job, cjson.encode(pause))
note_pauses_changed()
return reply(was_paused)
