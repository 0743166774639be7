"""The keeper: a process beside each worker that acts for tasks that can't.

It renews leases while a task holds the GIL, kills what overruns, and frees and records what a
dead process left. Each process tells it what it holds in a journal file; it answers in a report.
"""
