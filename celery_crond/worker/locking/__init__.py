"""`@locked` and `hold_lock`: taking a lock, keeping it, and what to do when it is busy."""
