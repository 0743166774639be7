"""The Celery apps of a process, of which Celery has no public list."""

import re
from typing import Any

from celery._state import _get_active_apps, get_current_app
from celery.app import utils


def resolve_current_app() -> Any:
    """The app itself. Celery's `current_app` is a proxy, which follows the thread that uses it."""
    return get_current_app()


def all_apps() -> list[Any]:
    return list(_get_active_apps())


def is_placeholder(app: Any) -> bool:
    """Whether Celery made this app by itself, for a thread that had no current one."""
    return app.main == "default" and not app.set_as_current


def own_apps() -> list[Any]:
    """Those that the program has made."""
    return [app for app in all_apps() if not is_placeholder(app)]


def hide_settings(pattern: str) -> None:
    """Masks the settings whose names match, in `celery report` and `inspect conf`."""
    utils.HIDDEN_SETTINGS = re.compile(f"{utils.HIDDEN_SETTINGS.pattern}|{pattern}", re.IGNORECASE)
