-- Reads one page of a hash or of a sorted set.
-- Input: key, cursor; is_set; containing, texts of which a value must have one.
-- Reply: now, cursor, and items as a flat list of field and value.
local command = input.is_set and 'ZSCAN' or 'HSCAN'
local page = call(command, base .. input.key, input.cursor, 'COUNT', 1000)
local items = page[2]
if input.containing then
  items = {}
  for i = 1, #page[2], 2 do
    for _, text in ipairs(input.containing) do
      if page[2][i + 1]:find(text, 1, true) then
        append(items, page[2][i], page[2][i + 1])
        break
      end
    end
  end
end
return reply({now = now, cursor = page[1], items = items})
