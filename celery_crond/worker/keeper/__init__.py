"""The keeper: a helper process beside each worker that acts for tasks that can't.

It renews leases while a task holds the GIL, kills what overruns, and frees and records what a
dead process left. Each process writes the resources that it has into a journal, and the keeper
answers with a status. Both are files, so that a new keeper can go on where a killed one stopped.

- What the two sides share: `protocol`, `record_file`, `home`, `processes`.
- In a worker's process: `journal`, which uses `channel`, `channel_files` and `launch`.
- In the keeper's process: `__main__`, which uses `watched_process` and `store_sync`. That has
  `renewals` and `roll_call` under it.

Nothing that a task does to files may cost a lock:

- The files are in shared memory where there is some, and their space is set aside in advance.
- A process counts as dead when its pid is gone, never because a file was closed.
- A keeper goes on reading a journal that was deleted, until its process has moved to a new one.
- A keeper whose home is deleted makes a new one.
- A process that has resources moves only to a keeper that is at work already.
"""
