"""What an entry asks of the worker for each of its runs."""

import json
from functools import lru_cache
from typing import Any, NamedTuple

from celery_crond.util.times import SECOND

DEFAULT_RETRY_DELAY = 10 * SECOND


class RunRules(NamedTuple):
    """They travel with the ticket, as a worker's configuration need not have a task's entry."""

    retries: int = 0
    retry_delay: int = DEFAULT_RETRY_DELAY
    # Set if the entry has a lock.
    on_busy: str | None = None
    # These are a task entry's. A worker reads those of a shell or call job from its entry.
    is_task_locked: bool = False
    lock_name: str | None = None
    lease: int | None = None
    auto_release: bool = False
    timeout: int | None = None
    # Tells messages apart whose entries differ in their own headers.
    headers_digest: str = ""
    # Of a crontab line, as its sender has it.
    version: str = ""
    # Whether the entry has `ping`. Its URL is in no message, as only beats need it.
    is_pinged: bool = False


NO_RULES = RunRules()


@lru_cache(maxsize=1024)
def write_rules(rules: RunRules) -> str:
    defaults = NO_RULES._asdict()
    given = {name: value for name, value in rules._asdict().items() if value != defaults[name]}
    return json.dumps(given, separators=(",", ":"))


@lru_cache(maxsize=1024)
def read_rules(text: str) -> RunRules:
    """A later release may write more."""
    given: dict[str, Any] = json.loads(text)
    return RunRules(**{name: value for name, value in given.items() if name in RunRules._fields})
