-- Reads one page of a hash.
-- Input: hash, cursor.
-- Reply: now, cursor, and items as a flat list of field and value.
local page = call('HSCAN', base .. input.hash, input.cursor, 'COUNT', 1000)
return reply({now = now, cursor = page[1], items = page[2]})
