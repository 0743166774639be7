"""Collects the jobs that an app's configuration declares, and names all that is wrong with them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from celery.backends.base import DisabledBackend
from celery.beat import ScheduleEntry
from celery.schedules import crontab

from celery_crond.errors import ConfigError, ScheduleError
from celery_crond.schedule.actions import Command
from celery_crond.schedule.crontab import CrontabLine, number_twins, read_crontab
from celery_crond.schedule.entries import Defaults, read_entry
from celery_crond.schedule.job import Job
from celery_crond.settings import Settings
from celery_crond.sources.message_check import PLAIN_TYPES, MessageCheck
from celery_crond.util.fingerprint import approximate_digest
from celery_crond.util.text import describe_error, printable
from celery_crond.util.times import SECOND, name_zone

LARGEST_CRONTAB = 10 * 1024 * 1024

# As in cron.d, where `jobs.bak`, `jobs~` and `jobs.dpkg-old` are not read.
_CRONTAB_NAME = re.compile(r"[\w-]+")


@dataclass
class Catalog:
    jobs: dict[str, Job] = field(default_factory=dict)
    # What an operator should hear once.
    notices: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    _folded: dict[str, str] = field(default_factory=dict)

    def add(self, name: Any, entry: object, defaults: Defaults, where: str = "") -> Job | None:
        try:
            job = read_entry(name, entry, defaults)
            if twin := self.find_twin(name):
                raise ConfigError(f"the name is that of {twin!r}, but for letter case")
        except Exception as error:  # A custom trigger may raise anything.
            cause = error if isinstance(error, ConfigError) else describe_error(error)
            self.problems.append(printable(f"{where or f'{name!r:.200}'}: {cause}"))
            return None
        self.jobs[name] = job
        self._folded[name.casefold()] = name
        return job

    def add_all(self, entries: Mapping[Any, Any], defaults: Defaults) -> None:
        for key, entry in entries.items():
            if isinstance(entry, ScheduleEntry):
                entry = {name: value for name, value in entry if name != "app"}
            self.add(_stable_name(key, entry, self), entry, defaults)

    def find_twin(self, name: str) -> str | None:
        return self._folded.get(name.casefold())

    def checked(self) -> "Catalog":
        if self.problems:
            raise ScheduleError(self.problems)
        return self


def load_catalog(
    settings: Settings,
    extra_entries: Mapping[str, Any] | None = None,
    *,
    only_actions: bool = False,
) -> Catalog:
    """The jobs that can be read. Call `checked()` on it to insist that all can."""
    catalog, defaults = Catalog(), entry_defaults(settings.app)
    entries = settings.app.conf.beat_schedule or {}
    if not isinstance(entries, Mapping):
        raise ScheduleError([f"beat_schedule is a mapping, not a {type(entries).__name__}"])
    entries = {**_cleanup_entry(settings.app), **entries, **(extra_entries or {})}
    if only_actions:
        entries = {
            key: entry
            for key, entry in entries.items()
            if isinstance(entry, Mapping) and entry.get("task") is None
        }
    catalog.add_all(entries, defaults)
    _add_crontabs(catalog, settings, defaults)
    return catalog


def entry_defaults(app: Any) -> Defaults:
    conf, deadline = app.conf, app.conf.beat_cron_starting_deadline
    return Defaults(
        name_zone(conf.timezone or "UTC") if conf.timezone or conf.enable_utc else None,
        None if deadline is None else max(int(deadline * SECOND), SECOND),
        MessageCheck(app).refuse_what_must_fail,
    )


def _cleanup_entry(app: Any) -> dict[str, Any]:
    backend = app.conf.result_expires and app.backend
    if not backend or backend.supports_autoexpire or isinstance(backend, DisabledBackend):
        return {}
    entry = {
        "task": "celery.backend_cleanup",
        "schedule": crontab("0", "4", "*"),
        "options": {"expires": 12 * 3600},
        "timezone": app.conf.timezone or "UTC",
    }
    return {"celery.backend_cleanup": entry}


def _stable_name(key: Any, entry: object, catalog: Catalog) -> Any:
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


def _add_crontabs(catalog: Catalog, settings: Settings, defaults: Defaults) -> None:
    lines: list[CrontabLine] = []
    known_problems = len(catalog.problems)
    for paths, has_users in ((settings.crontabs, False), (settings.system_crontabs, True)):
        for path, text in _read_files(paths, catalog):
            parsed = read_crontab(text, path, has_users=has_users)
            lines += parsed.lines
            catalog.problems += [printable(f"{at}: {cause}") for at, cause in parsed.problems]
            if parsed.wants_mail:
                notice = "MAILTO sends no mail; a command's output goes to its run's record"
                catalog.notices.append(f"{path}: {notice}")
    for line in number_twins(lines):
        job = catalog.add(line.name, line.entry, defaults, line.where)
        if job and isinstance(job.action, Command):
            job.action = replace(job.action, starts_at_home=True)
    catalog.problems[known_problems:] = sorted(
        catalog.problems[known_problems:],
        key=lambda problem: re.sub(r":(\d+): ", lambda at: at[1].zfill(9), problem, count=1),
    )


def _read_files(paths: list[str], catalog: Catalog) -> Iterator[tuple[str, str]]:
    queue, seen = [Path(path).expanduser() for path in paths], set()
    for path in queue:
        try:
            if path.is_dir():
                for file in sorted(filter(Path.is_file, path.iterdir())):
                    if _CRONTAB_NAME.fullmatch(file.name):
                        queue.append(file)
                    elif not file.name.startswith("."):
                        notice = "ignored, as in cron.d: only letters, digits, - and _ make a name"
                        catalog.notices.append(f"{file}: {notice}")
            elif path.resolve() not in seen:
                seen.add(path.resolve())
                yield str(path), _read_text(path)
        except (OSError, ConfigError) as error:
            catalog.problems.append(printable(f"{path}: {getattr(error, 'strerror', error)}"))


def _read_text(path: Path) -> str:
    if not path.is_file() or path.stat().st_size > LARGEST_CRONTAB:
        path.stat()
        raise ConfigError("a crontab must be a regular file of at most 10 MB")
    # A byte that is not UTF-8 reaches the command unchanged, as under cron.
    text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    if "\0" in text:
        raise ConfigError("this is not UTF-8 text (it may be UTF-16); save it as UTF-8")
    return text
