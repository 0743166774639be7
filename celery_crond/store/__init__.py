"""The only code that knows Redis.

Each atomic step is one script in `lua/`, with one typed function here that calls it:

- `lua/beat/`: `beat_session.py`, `maintenance.py` and `late_runs.py`
- `lua/run/`: `runs.py`, `line.py` and `recovery.py`
- `lua/lock/`: `locks.py`
- `lua/admin/`: `admin.py` and `reading.py`

A script's `Uses:` line names the files of `lua/shared/` that are put in front of it.
"""
