"""Makes a job of each line of some crontab files."""

import re
from collections.abc import Iterable
from dataclasses import replace

from celery_crond.schedule.actions import Command
from celery_crond.schedule.crontab.identity import CrontabLine, number_twins
from celery_crond.schedule.crontab.reader import read_crontab
from celery_crond.schedule.entries import Defaults
from celery_crond.sources.catalog import Catalog
from celery_crond.sources.crontab_files import CrontabFile
from celery_crond.sources.crontab_zone import ZoneCheck
from celery_crond.util.text import printable

_IGNORED = "ignored, as in cron.d: only letters, digits, - and _ make a name"


def with_crontabs(
    configured: Catalog, files: Iterable[CrontabFile], defaults: Defaults, zone_check: ZoneCheck
) -> Catalog:
    """A new catalog. Each problem that the files add to it begins with a file's path."""
    catalog = Catalog(
        dict(configured.jobs), [*configured.notices], spellings=dict(configured.spellings)
    )
    lines = [line for file in files for line in _read_lines(file, catalog)]
    doubt_by_file: dict[str, str] = {}
    for line in number_twins(lines):
        if (job := catalog.add(line.name, line.entry, defaults, line.where)) is None:
            continue
        assert isinstance(job.action, Command)
        job.action = replace(job.action, starts_at_home=True, mail_to=line.mail_to)
        job.crontab_line, job.rules = line, job.rules._replace(version=line.version)
        if doubt := zone_check.find_doubt(job):
            del catalog.jobs[job.name]
            path = line.where.rpartition(":")[0]
            doubt_by_file.setdefault(path, printable(f"{line.where}: {doubt}"))
    catalog.problems += doubt_by_file.values()
    catalog.problems = configured.problems + sorted(catalog.problems, key=_by_line)
    return catalog


def _read_lines(file: CrontabFile, catalog: Catalog) -> list[CrontabLine]:
    if file.is_ignored:
        catalog.notices.append(f"{file.path}: {_IGNORED}")
    if file.error:
        catalog.problems.append(printable(f"{file.path}: {file.error}"))
    crontab = read_crontab(file.text, file.path, has_users=file.has_users)
    catalog.problems += map(printable, crontab.problems)
    catalog.notices += map(printable, crontab.notices)
    return crontab.lines


def _by_line(problem: str) -> str:
    """Pads the number in `path:12: cause`, so that line 9 sorts before line 12."""
    return re.sub(r":(\d+): ", lambda number: number[1].zfill(9), problem, count=1)
