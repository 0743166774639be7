"""Reads the crontab files and folders that the settings name."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from celery_crond.errors import ConfigError
from celery_crond.schedule.actions import Command
from celery_crond.schedule.crontab import CrontabLine, number_twins, read_crontab
from celery_crond.schedule.entries import Defaults
from celery_crond.settings import Settings
from celery_crond.sources.catalog import Catalog
from celery_crond.util.text import printable

LARGEST_CRONTAB = 10 * 1024 * 1024

# As in cron.d, where `jobs.bak`, `jobs~` and `jobs.dpkg-old` are not read.
_CRONTAB_NAME = re.compile(r"[\w-]+")


def add_crontabs(catalog: Catalog, settings: Settings, defaults: Defaults) -> None:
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
    catalog.problems[known_problems:] = sorted(catalog.problems[known_problems:], key=_by_line)


def _by_line(problem: str) -> str:
    """Pads the number in `path:12: cause`, so that line 9 sorts before line 12."""
    return re.sub(r":(\d+): ", lambda number: number[1].zfill(9), problem, count=1)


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
        path.stat()  # Raises with the real cause if the file is missing.
        raise ConfigError("a crontab must be a regular file of at most 10 MB")
    # A byte that is not UTF-8 reaches the command unchanged, as under cron.
    text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    if "\0" in text:
        raise ConfigError("this is not UTF-8 text (it may be UTF-16); save it as UTF-8")
    return text
