"""Records who did what, and reads that back."""

import socket
from contextlib import suppress

from celery_crond.control.reports import Action, ActionReport
from celery_crond.errors import StoreError
from celery_crond.store.actions import note_action, read_actions
from celery_crond.store.records import ActionRecord
from celery_crond.store.store import Store
from celery_crond.util.platforms import find_user_name
from celery_crond.util.times import to_iso


def name_operator() -> str:
    user, host = find_user_name(), socket.gethostname()
    return f"{user}@{host}" if user else host


def record_action(store: Store, action: Action, job: str | None, by: str, detail: str = "") -> None:
    """It is done already, so an error here would only have the operator do it a second time."""
    record: ActionRecord = {"action": action, "by": by, "detail": detail}
    if job is not None:
        record["job"] = job
    with suppress(StoreError):
        note_action(store, record)


def list_actions(store: Store, job: str | None = None, zone: str = "UTC") -> list[ActionReport]:
    return [
        {
            "at": to_iso(record["at"], zone),
            "by": record["by"],
            "action": record["action"],
            "job": record.get("job"),
            "detail": record.get("detail") or None,
        }
        for record in read_actions(store, job)
    ]
