-- Reads which version of each of some lines is in force.
-- Uses: families
-- Input: jobs.
-- Reply: for each job [its family's id, the name in force, the version in force], or false.
local rows = {}
for i, job in ipairs(input.jobs) do
  local family, id = load_family(job)
  rows[i] = family and {id, family.name, family.version} or false
end
return reply(rows)
