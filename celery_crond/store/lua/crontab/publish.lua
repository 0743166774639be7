-- Writes a part of an edition. The last part has the empty name, which marks it as whole.
-- Uses: families
-- Input: edition; versions, each [name, version].
stamp_format()
local flat = {}
for _, line in ipairs(input.versions) do append(flat, line[1], line[2]) end
call_with('HSET', edition_key(input.edition), flat)
keep_edition(input.edition)
return reply({})
