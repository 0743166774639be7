"""The schedule of a fault run. Every job is on a known grid, so its slots can be listed."""

from datetime import UTC, datetime
from typing import NamedTuple

LEASE = 3
HOST_TTL = 4
HISTORY = 100
# More than any run of faults can use up.
RETRIES = 20
# Each worker has a host of its own.
HOSTS = ("worker-0", "worker-1")
POLICIES = ("all", "latest", "none")
# The offsets of the job `edited` in the two versions that deploys go back and forth between.
EDITED_OFFSETS = (100, 600)

_NOTE = """printf '{"event":"%s","job":"%s","iso":"%s"}\\n' EVENT $CROND_JOB $CROND_SCHEDULED_AT"""
_COMMAND = "; sleep 0.05; ".join(f"{_NOTE.replace('EVENT', e)} >> ledger" for e in ("start", "end"))


class Job(NamedTuple):
    kind: str
    catch_up: str
    period: int
    offset: int = 0
    lock: str | None = None
    retries: int = 0
    # Of the runs of a job with `each_host`, those that are checked under this name.
    host: str | None = None

    def entry(self):
        timing = {"schedule": self.period / 1000, "catch_up": self.catch_up}
        timing["start"] = datetime.fromtimestamp(1_600_000_000 + self.offset / 1000, UTC)
        timing["each_host"] = self.host is not None
        if self.kind == "shell":
            return {"shell": _COMMAND, "lock": {"lease": LEASE}, "timeout": 30, **timing}
        if self.retries:
            timing |= {"retries": self.retries, "retry_delay": 0.2}
            return {"task": self.kind, "lock": self.lock is not None and {"lease": LEASE}, **timing}
        if self.host:
            return {"task": self.kind, "lock": {"lease": LEASE}, **timing}
        return {"task": self.kind, "args": [self.lock] * bool(self.lock), **timing}


def schedule_of(version, plain_copies):
    jobs = jobs_of(version, plain_copies)
    return {name.partition("@")[0]: job.entry() for name, job in jobs.items()}


def name_of(job, key):
    """The name in `jobs_of` and the slot, for a run with this key in the store."""
    slot, at, host = key.partition("@")
    return f"{job}{at}{host}", int(slot)


def jobs_of(version, plain_copies):
    jobs = {}
    for number, policy in enumerate(POLICIES):
        for copy in range(plain_copies):
            jobs[f"plain-{policy}-{copy}"] = Job("plain", policy, 200, copy % 2 * 100)
        jobs[f"locked-{policy}"] = Job("locked", policy, 500, number * 100, policy)
        jobs[f"sharing-{policy}"] = Job("locked", policy, 1000, number * 30, "shared")
        jobs[f"shell-{policy}"] = Job("shell", policy, 1000, number * 300, f"shell-{policy}")
    jobs["retried"] = Job("flaky", "all", 500, 50, retries=RETRIES)
    jobs["retried-locked"] = Job("flaky", "all", 1000, 250, "retried-locked", RETRIES)
    jobs["stopped"] = Job("slow", "latest", 1000, 450, "stopped", RETRIES)
    for host in HOSTS:
        jobs[f"everywhere@{host}"] = Job("local", "all", 1000, 700, f"everywhere@{host}", host=host)
    jobs["edited"] = Job("plain", "all", 1000, EDITED_OFFSETS[version])
    jobs[f"only-in-{version}"] = Job("plain", "all", 1000)
    return jobs
