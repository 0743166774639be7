-- A family is a crontab line and its edits, which may have other names. Its record has `name` and
-- `version`, of the one that is in force; `members`; and `lock`, under which their runs go.
-- An edition is all the lines that one process has: the version of each, by name.
local crontab_lines, families = base .. 'crontab_lines', base .. 'families'
local EDITION_KEPT = 600000

local function edition_key(edition) return base .. 'edition:' .. edition end

-- False if the store does not have the edition, or not yet all of it.
local function keep_edition(edition)
  return call('PEXPIRE', edition_key(edition), EDITION_KEPT) == 1
    and call('HEXISTS', edition_key(edition), '') == 1
end

local function has_version(edition, name, version)
  return edition ~= nil and call('HGET', edition_key(edition), name) == version
end

-- Returns the family and its id, or nil for a job that is no crontab line.
local function load_family(job)
  local line = parse(call('HGET', crontab_lines, job))
  local family = line and parse(call('HGET', families, line.family))
  return family, family and line.family
end

local function save_family(id, family) call('HSET', families, id, cjson.encode(family)) end

local function leave_family(job)
  local family, id = load_family(job)
  call('HDEL', crontab_lines, job)
  if not family then return end
  for i = #family.members, 1, -1 do
    if family.members[i] == job then table.remove(family.members, i) end
  end
  if #family.members == 0 then return call('HDEL', families, id) end
  if family.name == job then family.name, family.version = family.members[1], '' end
  save_family(id, family)
end

-- For jobs that are no crontab lines, and may have taken the name of a former one.
local function leave_families(names)
  if call('EXISTS', crontab_lines) == 0 then return end
  for i, line in ipairs(call_with('HMGET', crontab_lines, names)) do
    if line then leave_family(names[i]) end
  end
end

-- So that an edit does not overlap the line that it replaces, a family's lock changes its name only
-- while the calling run is the only open one. Returns the name if it is not the job's.
local function find_family_lock(job)
  local family, id = load_family(job)
  if not family or family.lock == job then return nil end
  local open_runs = 0
  for _, member in ipairs(family.members) do
    open_runs = open_runs + call('ZCARD', base .. 'open:' .. member)
  end
  if open_runs > 1 then return family.lock end
  family.lock = job
  save_family(id, family)
end
