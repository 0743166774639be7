-- Takes what a beat has seen of some jobs or sources.
-- Uses: incidents
-- Input: seen_at; troubles, each [kind, subject, details]; well, each [kind, subject].
for _, trouble in ipairs(input.troubles) do
  Incident.note_trouble(trouble[1], trouble[2], trouble[3], input.seen_at)
end
for _, well in ipairs(input.well) do Incident.note_well(well[1], well[2], {}) end
return reply({})
