"""What a run is: its ticket, states, outcomes and ending, and how they are announced."""
