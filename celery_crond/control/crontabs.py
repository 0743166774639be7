"""Where the fleet's hosts disagree on their crontabs, or refuse an edit."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from celery_crond.control.inventory import Inventory
from celery_crond.control.reports import Problem, VersionReport, warning_of
from celery_crond.preflight.job_warning import name_some
from celery_crond.store.crontabs import Family, read_edition, read_families
from celery_crond.store.hosts import read_live_workers
from celery_crond.store.reading import read_overview

_MOST_DESCRIBED = 20


class _Holder(NamedTuple):
    """A beat or a worker that has crontabs. `serve` is both, under one name."""

    name: str
    edition: str
    refusal: str | None


class _Version(NamedTuple):
    job: str
    version: str


def find_disputed_lines(inventory: Inventory) -> list[list[VersionReport]]:
    """For each line that hosts have in several versions, or that some lack, all of its versions."""
    hosts_by_edition: dict[str, set[str]] = defaultdict(set)
    for holder in _list_holders(inventory):
        hosts_by_edition[holder.edition].add(holder.name)
    if len(hosts_by_edition) < 2:
        return []
    editions = {name: read_edition(inventory.store, name) for name in hosts_by_edition}
    shared = set.intersection(*(set(lines.items()) for lines in editions.values()))
    hosts_by_version: dict[_Version, set[str]] = defaultdict(set)
    for name, lines in editions.items():
        for line in lines.items() - shared:
            hosts_by_version[_Version(*line)] |= hosts_by_edition[name]

    families = read_families(inventory.store, sorted({line.job for line in hosts_by_version}))
    disputes = defaultdict(list)
    for line, hosts in sorted(hosts_by_version.items()):
        if family := families.get(line.job):
            disputes[family.id].append(_describe_version(inventory, line, family, hosts))
    return [sorted(each, key=lambda version: not version["in_force"]) for each in disputes.values()]


def index_by_job(disputes: Sequence[list[VersionReport]]) -> dict[str, list[VersionReport]]:
    return {version["job"]: versions for versions in disputes for version in versions}


def report_disputes(inventory: Inventory) -> Iterator[Problem]:
    disputes = find_disputed_lines(inventory)
    for versions in disputes[:_MOST_DESCRIBED]:
        yield warning_of("crontabs_disagree", describe_versions(versions))
    if (more := len(disputes) - _MOST_DESCRIBED) > 0:
        yield warning_of("crontabs_disagree", f"hosts disagree on {more} more crontab line(s)")


def report_refusals(inventory: Inventory) -> Iterator[Problem]:
    hosts_by_refusal = defaultdict(set)
    for holder in _list_holders(inventory):
        if holder.refusal:
            hosts_by_refusal[holder.refusal].add(holder.name)
    for refusal, hosts in hosts_by_refusal.items():
        where = name_some(sorted(hosts))
        message = f"the last good version of a crontab stays in use on {where}: {refusal}"
        yield warning_of("crontab_refused", message)


def _list_holders(inventory: Inventory) -> list[_Holder]:
    beats = [beat for beat in read_overview(inventory.store).beats if beat["live"]]
    return [
        _Holder(f"{record['host']} pid {record['pid']}", record["edition"], record.get("refusal"))
        for records in (beats, read_live_workers(inventory.store))
        for record in records
        if "edition" in record
    ]


def _describe_version(
    inventory: Inventory, line: _Version, family: Family, hosts: set[str]
) -> VersionReport:
    job = inventory.catalog.jobs.get(line.job)
    own_line = (
        job.crontab_line
        if job and job.crontab_line and job.crontab_line.version == line.version
        else None
    )
    return {
        "job": line.job,
        "version": line.version,
        "in_force": line == (family.name, family.version),
        "hosts": sorted(hosts),
        "line": own_line.where if own_line else None,
    }


def describe_versions(versions: Sequence[VersionReport]) -> str:
    job = versions[0]["job"]
    if len(versions) == 1:
        return f"hosts disagree on {job!r}: it is only on {name_some(versions[0]['hosts'])}"
    parts = []
    for version in versions:
        notes = [f"named {version['job']!r}"] if version["job"] != job else []
        if version["line"]:
            notes.append(f"as here at {version['line']}")
        label = f"version {version['version'][:6]}" + (f" ({', '.join(notes)})" if notes else "")
        status = "is in force" if version["in_force"] else "is not in force"
        parts.append(f"{label} {status}, on {name_some(version['hosts'])}")
    return f"hosts disagree on {job!r}: {'; '.join(parts)}"
