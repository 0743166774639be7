"""Stops a running body: at its timeout, before its lock's lease ends, or when someone asks.

A stop is an exception, `TimedOut`, `LockLost` or `Stopped`. It goes through these steps:

1. `@timeout`, or a lock that is taken, opens a `StopScope` with the time at which the body must
   stop. Each renewal of a lease moves that time on; the keeper reports it in its status. A
   scheduled run has a scope with no time. The keeper fetches requests to stop a run or a lock's
   holder from the store, and reports those in its status too.
2. The watchdog, one thread in each process, finds the scopes that are due and raises the stop:

   The body runs in              By                          It lands
   ----------------------------  --------------------------  -------------------------------------
   the main thread               SIGURG and its handler      in Python, a sleep or a blocking call
   another thread                PyThreadState_SetAsyncExc   when that thread next runs Python
   a greenlet that is waiting    `throw`, from its hub       where it waits

3. A stop never lands in a function that is marked `@shielded`, so taking and releasing a lock are
   not cut short. The watchdog tries again a moment later.
4. Each stop is a `BaseException`, so `except Exception` in the body misses it. If the body
   swallows one all the same, it comes again after the grace, and then each second.
5. The scope's `__exit__` raises the stop again as a `CrondError`, which Celery takes for a failure.
   A lock is released only then, when the body has ended.
6. A body in C may never let a stop land. When the grace is over, the keeper kills its process, if
   that is a prefork pool's, and any shell command under a lock that is lost. For a lock, this is
   still before the lease ends: see `stop_time` and `kill_grace` in `keeper/protocol.py`.

A shell command's own timeout needs none of this: `jobs/command.py` signals its processes.
"""
