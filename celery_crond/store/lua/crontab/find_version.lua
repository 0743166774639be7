-- For a process that has a run of a crontab line which its own files lack, or have otherwise.
-- Uses: families
-- Input: job; version and worker, to ask whether a live worker other than that one has the version.
-- Reply: relatives, the names in the job's family, the one in force first; is_elsewhere.
local FRESH = 5000
local family, workers = load_family(input.job), base .. 'workers'
local result = {relatives = {family and family.name or input.job}, is_elsewhere = false}
for _, member in ipairs(family and family.members or {}) do
  if member ~= family.name then table.insert(result.relatives, member) end
end

local own = input.worker and parse(call('HGET', workers, input.worker))
local function shares_a_queue(worker)
  for queue in pairs(worker.queues) do
    if not own or own.queues[queue] then return true end
  end
end

local flat = input.worker and call('HGETALL', workers) or {}
for i = 1, #flat, 2 do
  local worker = flat[i] ~= input.worker and parse(flat[i + 1])
  if worker and now - worker.seen < FRESH and shares_a_queue(worker) then
    for _, name in ipairs(result.relatives) do
      if has_version(worker.edition, name, input.version) then result.is_elsewhere = true end
    end
  end
end
return reply(result)
