"""`crond import`, which takes over from another scheduler."""

import sys
from collections import Counter
from collections.abc import Sequence

import click

from celery_crond.cli.cells import styled
from celery_crond.cli.common import control, json_option, present
from celery_crond.cli.screen import Cell, Column, say, show_table
from celery_crond.control.reports import ImportedJob

dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Say what it would do; change nothing."
)


@click.group("import")
def import_jobs() -> None:
    """Take over jobs and their places from another scheduler."""


@import_jobs.command()
@click.argument("file", type=click.Path())
@dry_run_option
@json_option
def stock(file: str, dry_run: bool, as_json: bool) -> None:
    """Each job's place, from stock beat's celerybeat-schedule."""
    _conclude(control().import_stock(file, dry_run=dry_run), dry_run, as_json)


@import_jobs.command()
@dry_run_option
@json_option
def redbeat(dry_run: bool, as_json: bool) -> None:
    """RedBeat's entries, and each job's place."""
    _conclude(control().import_redbeat(dry_run=dry_run), dry_run, as_json)


def _conclude(found: Sequence[ImportedJob], dry_run: bool, as_json: bool) -> None:
    def view(_: object) -> None:
        rows: list[list[Cell]] = [
            [j["job"], [styled(j["result"])], j["detail"] or ""] for j in found
        ]
        if rows:
            show_table([Column("JOB", 30), Column("RESULT", wraps=False), Column(" ")], rows)
        counts = Counter(job["result"] for job in found)
        total = ", ".join(f"{count} {result}" for result, count in counts.most_common())
        say(f"{total or 'No entry was found'}.{' Nothing was changed.' if dry_run else ''}")

    present(found, as_json, view)
    if any(job["result"] == "refused" for job in found):
        sys.exit(1)
