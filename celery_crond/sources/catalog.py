"""A set of jobs, with all that is wrong with the entries that they came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from celery.beat import ScheduleEntry

from celery_crond.errors import ConfigError, ScheduleError
from celery_crond.schedule.entries import Defaults, read_entry
from celery_crond.schedule.job import Job
from celery_crond.sources.message_check import PLAIN_TYPES
from celery_crond.util.fingerprint import approximate_digest
from celery_crond.util.text import describe_error, printable


@dataclass
class Catalog:
    jobs: dict[str, Job] = field(default_factory=dict)
    # What an operator should hear once.
    notices: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    # Each job's name, by that name in lower case.
    spellings: dict[str, str] = field(default_factory=dict)

    def add(self, name: Any, entry: object, defaults: Defaults, where: str = "") -> Job | None:
        try:
            job = read_entry(name, entry, defaults)
            if twin := self.find_twin(name):
                is_same = twin == name
                raise ConfigError(
                    f"another job is named {name!r}" if is_same else describe_twin(twin)
                )
        except Exception as error:  # A custom trigger may raise anything.
            cause = error if isinstance(error, ConfigError) else describe_error(error)
            where = where or f"{name!r:.200}"
            self.problems.append(printable(f"{where}: {cause}"))
            return None
        self.jobs[name] = job
        self.spellings[name.casefold()] = name
        return job

    def add_all(self, entries: Mapping[Any, Any], defaults: Defaults) -> None:
        for key, entry in entries.items():
            if isinstance(entry, ScheduleEntry):
                entry = {name: value for name, value in entry if name != "app"}
            self.add(stable_name(key, entry, self), entry, defaults)

    def find_twin(self, name: str) -> str | None:
        """The job that has this name in any letter case."""
        return self.spellings.get(name.casefold())

    def checked(self) -> "Catalog":
        if self.problems:
            raise ScheduleError(self.problems)
        return self


def describe_twin(twin: str) -> str:
    return f"the name is that of {twin!r}, but for letter case"


def stable_name(key: Any, entry: object, catalog: Catalog) -> Any:
    """Celery names an unnamed periodic task by a `repr`, which may differ between processes."""
    if not (isinstance(key, str) and key.endswith(")") and isinstance(entry, Mapping)):
        return key
    task, args, kwargs = entry.get("task"), entry.get("args"), entry.get("kwargs")
    if not (key.startswith(f"{task}(") and isinstance(args, tuple) and isinstance(kwargs, dict)):
        return key
    is_plain = all(type(value) in PLAIN_TYPES for value in (*args, *kwargs.values()))
    if is_plain and len(key) <= 200 and not catalog.find_twin(key):
        return key
    name = f"{task}(#{approximate_digest([args, kwargs])})"
    while name in catalog.jobs:
        name += "+"
    return name
