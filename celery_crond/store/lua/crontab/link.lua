-- Puts crontab lines into families, unless someone has done that since the caller looked.
-- Uses: states, names, history, families
-- Input: revision; lines, each [name, version, its record].
-- Reply: revision; or is_stale.
if (call('HGET', meta, 'lines_revision') or '') ~= input.revision then
  return reply({is_stale = true})
end
stamp_format()
for _, line in ipairs(input.lines) do
  local name, version, record = unpack(line)
  local former_family, former_id = load_family(name)
  if former_id ~= record.family then
    -- A line that was not in force has a state from long ago, or one that it has handed on.
    if former_family and former_family.name ~= name then
      call('HDEL', jobs, name)
      unindex_name(name)
    end
    leave_family(name)
    local family = parse(call('HGET', families, record.family))
      or {name = name, version = version, lock = name, members = {}}
    table.insert(family.members, name)
    save_family(record.family, family)
  end
  call('HSET', crontab_lines, name, cjson.encode(record))
  note_if_unknown(name)
end
local revision = clock[1] .. '.' .. clock[2] .. '.' .. call('HLEN', crontab_lines)
call('HSET', meta, 'lines_revision', revision)
return reply({revision = revision})
