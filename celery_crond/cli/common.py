"""What the subcommands share."""

from collections.abc import Callable
from typing import Any

import click

from celery_crond.cli.screen import show_json
from celery_crond.control.control import Control

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def control() -> Control:
    return Control(click.get_current_context().meta["crond.app"])


def present(data: Any, as_json: bool, view: Callable[[Any], object]) -> None:
    (show_json if as_json else view)(data)
