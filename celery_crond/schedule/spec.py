"""The keys of a schedule entry."""

import os
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, tzinfo
from typing import Any, Literal, Required, TypedDict

from celery_crond.util.times import Duration

CatchUp = Literal["latest", "all", "none"]


class ShellOptions(TypedDict, total=False):
    lock: bool | Mapping[str, Any]
    timeout: Duration | None
    output: str | os.PathLike[str]
    env: Mapping[str, str]
    cwd: str | os.PathLike[str]
    stdin: str
    user: str


class JobSpec(ShellOptions, total=False):
    """One entry of `beat_schedule`. It has exactly one of `task`, `shell` and `call`."""

    task: str
    shell: str | Sequence[str]
    call: str | Callable[..., object]
    schedule: Required[object]
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    options: Mapping[str, Any]
    relative: bool
    timezone: str | tzinfo
    catch_up: CatchUp
    catch_up_window: Duration | None
    catch_up_limit: int
    jitter: Duration
    start: datetime | str
    end: datetime | str
    name: str
    last_run_at: datetime | None
    total_run_count: int
