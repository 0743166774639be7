"""Finds the app that a lock belongs to, in a thread that has no current one."""

from typing import Any

from celery._state import _get_active_apps

from celery_crond.errors import ConfigError


def intended_app(app: Any) -> Any:
    """Celery gives such a thread a blank app, whose locks the program's own app would not see."""
    if not _is_blank(app):
        return app
    # Celery has no public list of a process's apps.
    others = [other for other in list(_get_active_apps()) if not _is_blank(other)]
    if len(others) > 1:
        raise ConfigError(
            "this thread has no current Celery app, and the process has several: "
            "call set_default() on one, or give it to hold_lock as app="
        )
    return others[0] if others else app


def _is_blank(app: Any) -> bool:
    return app.main == "default" and not app.set_as_current
