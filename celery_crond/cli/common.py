"""What the subcommands share."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import click

from celery_crond.cli.screen import show_json
from celery_crond.control.control import Control
from celery_crond.control.crontabs import report_disputes, report_refusals
from celery_crond.control.listing import JobFilter, walk_jobs
from celery_crond.control.reports import JobSummary
from celery_crond.control.sources import report_lost_jobs, report_sources
from celery_crond.errors import ConfigError
from celery_crond.store.reading import read_broken_names
from celery_crond.store.sources import read_sources

T = TypeVar("T")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
host_option = click.option("--host", help="Only on this host.")
_ADDRESS = re.compile(r"(?:(?P<host>\[.+\]|[^:]*):)?(?P<port>[0-9]{1,5})")


class CommandLineControl(Control):
    """Adds what only the commands need."""

    def walk_jobs(self, wanted: JobFilter, limit: int | None, offset: int) -> Iterator[JobSummary]:
        """As `list`, but one by one, so that a command need keep only what it prints of each."""
        return walk_jobs(self._inventory, wanted, limit, offset)

    def schedule_problems(self) -> list[str]:
        return self._inventory.catalog.problems

    def source_warnings(self, *, is_by_tag: bool) -> list[str]:
        """Why the list may lack jobs, or have old ones."""
        inventory = self._inventory
        found = [*report_lost_jobs(inventory), *report_sources(inventory)]
        found += [*report_disputes(inventory), *report_refusals(inventory)]
        warnings = [problem["message"] for problem in found]
        if inventory.settings.sources and not read_sources(inventory.store):
            warnings.append("no beat has read crond_sources yet, so their jobs are not listed")
        if is_by_tag and (broken := read_broken_names(inventory.store)):
            warnings.append(f"{len(broken)} broken job(s) have no tags; use --state broken")
        return warnings

    def metrics_registry(self, *, survives_outage: bool) -> Any:
        return self._metrics_registry(survives_outage=survives_outage)


def control() -> CommandLineControl:
    return CommandLineControl(click.get_current_context().meta["crond.app"])


@contextmanager
def listening_on(address: str) -> Iterator[tuple[str, int]]:
    """Gives the host and the port of `[HOST:]PORT` to a block that opens it."""
    try:
        if not (parts := _ADDRESS.fullmatch(address.strip())):
            raise ValueError("write PORT or HOST:PORT, with an IPv6 address in brackets")
        yield (parts["host"] or "").strip("[]") or "127.0.0.1", int(parts["port"])
    except (ValueError, OverflowError, OSError) as error:
        raise ConfigError(f"can't listen on {address!r}: {error}") from None


def present(report: T, as_json: bool, view: Callable[[T], object]) -> None:
    if as_json:
        show_json(report)
    else:
        view(report)
