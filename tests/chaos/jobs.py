"""The jobs of a fault run. Every job is on a known grid, so its slots can be listed."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

LEASE = 3
HOST_TTL = 4
HISTORY = 200
# More than any run of faults can use up.
RETRIES = 20
# Each worker has a host of its own.
HOSTS = ("worker-0", "worker-1")
POLICIES = ("all", "latest", "none")
# The offsets of the job `edited` in the two versions that deploys go back and forth between.
EDITED_OFFSETS = (100, 600)
# One channel gets the alerts of the one-offs that are meant to fail, and one those of other jobs.
ALARM_CHANNEL, GENERAL_CHANNEL = "alarms", "general"
COMMAND = f"sh {Path(__file__).with_name('command.sh')}"

_LOCK = {"lease": LEASE}
_PLAIN = {"task": "work"}
_SHELL = {"shell": COMMAND, "lock": _LOCK, "timeout": 30}
_RETRIED = {"retries": RETRIES, "retry_delay": 0.2}


class Job(NamedTuple):
    # The keys of its entry that the other fields don't give.
    keys: dict
    catch_up: str = "all"
    # Both are in milliseconds.
    period: int = 1000
    offset: int = 0
    # The jobs with the same text here must not overlap.
    lock: str | None = None
    # What declares it: "config", "added", "group", "one-off", "source" or "crontab".
    origin: str = "config"
    # The outcome of a slot when there is no fault. With None, the job has no slots.
    outcome: str | None = "succeeded"
    # Of the runs of a job with `each_host`, those that are checked under this name.
    host: str | None = None

    @property
    def retries(self):
        return self.keys.get("retries", 0)

    @property
    def start(self):
        return datetime.fromtimestamp(1_600_000_000 + self.offset / 1000, UTC)

    def entry(self):
        timing = {"schedule": self.period / 1000, "start": self.start, "catch_up": self.catch_up}
        return {**timing, "notify": [GENERAL_CHANNEL], **self.keys}


def jobs_of(version, plain_copies, today):
    return {
        **_list_jobs_of_each_policy(plain_copies),
        **_list_jobs_of_each_timing(today),
        **_list_jobs_of_each_ending(),
        **JOBS_OF_OTHER_ORIGINS,
        "edited": Job(_PLAIN, offset=EDITED_OFFSETS[version]),
        f"only-in-{version}": Job(_PLAIN),
    }


def entries_of(jobs, origin):
    of_origin = {name: job for name, job in jobs.items() if job.origin == origin}
    return {name.partition("@")[0]: job.entry() for name, job in of_origin.items()}


def make_one_off(slot, *, fails):
    keys = {**_PLAIN, "schedule": datetime.fromtimestamp(slot / 1000, UTC)}
    if fails:
        keys |= {"args": ["raise", "on purpose"], "notify": [ALARM_CHANNEL]}
    return Job(keys, "latest", origin="one-off", outcome="failed" if fails else "succeeded")


def name_of(job, key):
    """The name in `jobs_of` and the slot, for a run with this key in the store."""
    slot, at, host = key.partition("@")
    return f"{job}{at}{host}", int(slot)


def _list_jobs_of_each_policy(plain_copies):
    jobs = {}
    for number, policy in enumerate(POLICIES):
        for copy in range(plain_copies):
            jobs[f"plain-{policy}-{copy}"] = Job({"task": "plain"}, policy, 200, copy % 2 * 100)
        own_lock = {"task": "locked", "args": [policy]}
        jobs[f"locked-{policy}"] = Job(own_lock, policy, 500, number * 100, lock=policy)
        shared_lock = {"task": "locked", "args": ["shared"]}
        jobs[f"sharing-{policy}"] = Job(shared_lock, policy, 1000, number * 30, lock="shared")
        jobs[f"shell-{policy}"] = Job(_SHELL, policy, 1000, number * 300, lock=f"shell-{policy}")
    call = {"call": "tests.support.tasks:work", "args": ["sleep", 0.04], "lock": _LOCK}
    jobs["call"] = Job(call, offset=150, lock="call")
    for host in HOSTS:
        name, keys = f"everywhere@{host}", {"task": "local", "each_host": True, "lock": _LOCK}
        jobs[name] = Job(keys, offset=700, lock=name, host=host)
    return jobs


def _list_jobs_of_each_timing(today):
    rule = {"schedule": "RRULE:FREQ=SECONDLY;INTERVAL=2", "timezone": "Europe/Berlin"}
    yesterday, tomorrow = today - timedelta(days=1), today + timedelta(days=1)
    return {
        "cron": Job({**_PLAIN, "schedule": "*/2 * * * * *"}, period=2000),
        "rrule": Job({**_PLAIN, **rule}, period=2000, offset=1000),
        "excluded": Job({**_PLAIN, "exclude": f"{today}/{tomorrow}"}, outcome="skipped"),
        "not-excluded": Job({**_PLAIN, "exclude": str(yesterday)}, offset=350),
        "disabled": Job({**_PLAIN, "enabled": False}, outcome=None),
        "always-paused": Job(_PLAIN, offset=550, outcome="skipped"),
        "sometimes-paused": Job(_PLAIN, period=500, offset=50),
    }


def _list_jobs_of_each_ending():
    flaky = {"task": "flaky", **_RETRIED}
    slow = {"task": "work", "args": ["nap", 0.8], "lock": _LOCK, **_RETRIED}
    replacing = {"task": "overrunning", "lock": {**_LOCK, "on_busy": "replace"}}
    endless = {"task": "work", "args": ["nap", 60], "timeout": 0.1}
    return {
        "retried": Job(flaky, period=500, offset=50),
        "retried-locked": Job({**flaky, "lock": _LOCK}, offset=250, lock="retried-locked"),
        "stopped": Job(slow, "latest", offset=450, lock="stopped"),
        "replaced": Job(replacing, "latest", offset=850, lock="replaced", outcome="stopped"),
        "timed-out": Job(endless, "latest", offset=650, outcome="timed_out"),
    }


JOBS_OF_OTHER_ORIGINS = {
    "added-all": Job(_PLAIN, period=500, origin="added"),
    "added-latest": Job(_PLAIN, "latest", period=500, origin="added"),
    "added-shell": Job(_SHELL, offset=800, lock="added-shell", origin="added"),
    "always-in-group": Job(_PLAIN, period=500, offset=100, origin="group"),
    "sometimes-in-group": Job(_PLAIN, period=500, offset=200, origin="group"),
    "source-all": Job(_PLAIN, period=500, offset=300, origin="source"),
    "source-latest": Job(_PLAIN, "latest", period=500, offset=400, origin="source"),
    # Its entry is the line in crontabs.py.
    "crontab": Job({}, lock="crontab", origin="crontab"),
}
