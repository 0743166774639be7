"""Small helpers that know nothing of jobs, runs or locks."""
