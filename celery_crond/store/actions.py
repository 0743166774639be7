"""The record of who did what to a job, or to a lock."""

from celery_crond.store.records import ActionRecord, read_record
from celery_crond.store.store import Store
from celery_crond.util.tokens import new_token


def note_action(store: Store, action: ActionRecord) -> None:
    store.run("admin/note_action", action={**action, "id": new_token()})


def read_actions(store: Store, job: str | None = None) -> list[ActionRecord]:
    """Newest first. Without a job, what operators have done to any job or lock."""
    records = map(read_record, store.run("admin/read_actions", job=job))
    return [record for record in records if "at" in record]
