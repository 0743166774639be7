"""The keys of a schedule entry."""

import os
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, tzinfo
from typing import Any, Literal, Required, TypedDict

from celery_crond.util.times import Duration

CatchUp = Literal["latest", "all", "none"]


class ShellOptions(TypedDict, total=False):
    """The keys that a shell job has beside its command."""

    lock: bool | Mapping[str, Any]
    timeout: Duration | None
    output: str | os.PathLike[str]
    env: Mapping[str, str]
    cwd: str | os.PathLike[str]
    stdin: str
    user: str


class JobSpec(ShellOptions, total=False):
    """One entry of `beat_schedule`, or of `Control.add`.

    It has `schedule`, and exactly one of `task`, `shell` and `call`. A duration is seconds, a
    timedelta, or text such as "90s".

    Attributes:
        task: The name of a Celery task. `args`, `kwargs`, `options` and `relative` are Celery's.
        shell: A command: text for `/bin/sh -c`, or a list that runs with no shell.
        call: A function or "module:name", run on a worker with `args` and `kwargs`.
        schedule: Cron text, "every 90s", a number, a timedelta, an "RRULE:…", an aware datetime or
            ISO 8601 text, a Celery schedule or a `Trigger`.
        timezone: The zone of cron text, a rule and `exclude`. The default is the app's.
        enabled: If False, the job is known and runs only by hand. Enabling it starts from now.
        exclude: Days with no run: dates, "2027-12-24/2027-12-31", or "holidays:DE-BY".
        each_host: If True, each slot runs once on every host that has a worker for the job's queue.
        description: Text for people.
        tags: Words by which `list` filters.
        catch_up: Which missed slots are sent after an outage: the "latest" (the default), "all"
            or "none".
        catch_up_window: Slots older than this are never sent.
        catch_up_limit: With "all", only the newest this many are sent. The default is 1000.
        jitter: Each run is delayed by a fixed amount within this span.
        start: No slot lies before it.
        end: No slot lies after it.
        last_run_at: Where a job starts that the store does not know yet. The default is now.
        retries: How many further attempts a run gets if it fails, times out or is lost.
        retry_delay: The wait before the first of those, which doubles up to ten minutes. The
            default is 10 s.
        lock: True, False, or a dict of `locked`'s options. The lock has the job's name. The
            default is True for `shell` and `call`, and False for `task`.
        timeout: The duration after which a run is stopped.
        output: A file to which a command's stdout and stderr are appended.
        env: A command's variables, on top of the worker's own.
        cwd: The folder in which a command starts.
        stdin: Text for a command's standard input.
        user: The user that a command runs as, which takes a worker that is root.
        notify: The channels of `crond_notify` that get its alerts, or False. The default is all.
        ping: A monitor's URL, which is called when a run starts and ends. Only in the
            configuration and in crontabs.
        name: Accepted and unused, as is `total_run_count`, so that Celery's entries fit.
    Example:
        invoices: JobSpec = {"task": "shop.invoice", "schedule": "0 5 * * *", "catch_up": "all"}
    """

    task: str
    shell: str | Sequence[str]
    call: str | Callable[..., object]
    schedule: Required[object]
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    options: Mapping[str, Any]
    relative: bool
    timezone: str | tzinfo
    enabled: bool
    each_host: bool
    exclude: Sequence[date | str] | date | str
    description: str
    tags: Sequence[str]
    catch_up: CatchUp
    catch_up_window: Duration | None
    catch_up_limit: int
    jitter: Duration
    retries: int
    retry_delay: Duration
    notify: Sequence[str] | str | bool
    ping: str | None
    start: datetime | str
    end: datetime | str
    name: str
    last_run_at: datetime | str | None
    total_run_count: int
