"""Finds the app that a lock belongs to, in a thread that has no current one."""

from typing import Any

from celery_crond.adapters.apps import is_placeholder, own_apps
from celery_crond.errors import ConfigError


def intended_app(app: Any) -> Any:
    """Celery gives such a thread a placeholder, whose locks the program's own app would not see."""
    if not is_placeholder(app):
        return app
    others = own_apps()
    if len(others) > 1:
        raise ConfigError(
            "this thread has no current Celery app, and the process has several: "
            "call set_default() on one, or give it to hold_lock as app="
        )
    return others[0] if others else app
