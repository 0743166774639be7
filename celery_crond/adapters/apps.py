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
    """Masks the settings and keys whose names match, in `celery report` and `inspect conf`.

    Celery's own `HIDDEN_SETTINGS` would not do, as it never masks a dict as a whole.
    """
    is_secret = re.compile(pattern, re.IGNORECASE).search
    celerys_filter = utils.filter_hidden_settings

    def filter_hidden_settings(conf: Any) -> dict[Any, Any]:
        shown = celerys_filter(conf)  # For a dict inside it, that calls this again.
        return {key: "*" * 8 if is_secret(str(key)) else value for key, value in shown.items()}

    utils.filter_hidden_settings = filter_hidden_settings
