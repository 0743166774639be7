-- Notes a run's turn. A lock in this store does that itself, as it is taken and released.
-- Uses: turns
-- Input: turn.
-- Reply: piled_up.
return reply({piled_up = note_turn(input.turn)})
