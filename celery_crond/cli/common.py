"""What the subcommands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from celery_crond.cli.screen import show_json
from celery_crond.control.control import Control

T = TypeVar("T")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


class CommandLineControl(Control):
    """Adds what only the commands need."""

    def schedule_problems(self) -> list[str]:
        return self._inventory.catalog.problems

    def metrics_registry(self, *, survives_outage: bool) -> Any:
        return self._metrics_registry(survives_outage=survives_outage)


def control() -> CommandLineControl:
    return CommandLineControl(click.get_current_context().meta["crond.app"])


def present(report: T, as_json: bool, view: Callable[[T], object]) -> None:
    if as_json:
        show_json(report)
    else:
        view(report)
