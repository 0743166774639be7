"""Many commands that reach their timeout together, on a host with many processes."""

from .waiting import wait_for

TIMEOUT = 2
# Prints when it started and when it got SIGTERM, with no further process for either.
_COMMAND = """
now() { read uptime idle < /proc/uptime; echo $uptime; }
trap 'now; trap - TERM; kill $$' TERM
now; sleep 300 & wait
"""


def time_out_on_a_busy_host(fleet, pool, commands, others):
    """Returns the worker, once each command has ended."""
    fleet.start("sh", "-c", f"for n in $(seq {others}); do sleep 299 & done; touch busy; wait")
    wait_for((fleet.folder / "busy").exists)
    entry = {"shell": _COMMAND, "timeout": TIMEOUT, "schedule": "@yearly"}
    fleet.configure({f"job-{number}": entry for number in range(commands)})
    control = fleet.control
    for number in range(commands):
        control.trigger(f"job-{number}")
    worker = fleet.worker(pool=pool, size=commands)
    fleet.wait_for_event("run_timed_out", commands)
    return worker
