-- Reads a page of the crontab lines that the store knows.
-- Uses: states, families
-- Input: cursor.
-- Reply: cursor; revision; lines, each a `KnownLine` of schedule/crontab/families.py with its name.
local page, found = call('HSCAN', crontab_lines, input.cursor, 'COUNT', 300), {}
for i = 1, #page[2], 2 do
  local name, line = page[2][i], parse(page[2][i + 1])
  local family = line and parse(call('HGET', families, line.family))
  if family then
    line.name, line.is_in_force = name, family.name == name
    line.is_withdrawn = call('HEXISTS', jobs, name) == 1
      and call('ZSCORE', base .. 'undeclared', name) ~= false
    table.insert(found, line)
  end
end
local revision = call('HGET', meta, 'lines_revision') or ''
return reply({cursor = page[1], lines = found, revision = revision})
