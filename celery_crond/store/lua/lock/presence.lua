-- Asks the host registry about a worker.
-- Uses: registry
-- Input: id; lifetime, that of the worker's marker.
-- Reply: presence ('present', 'absent' or 'unsettled') and seen.
stamp_format()
local presence, marker = find_worker(input.id, input.lifetime)
return reply({presence = presence, seen = marker and marker.seen or 0})
