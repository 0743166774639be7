"""The public API as a type checker sees it. mypy fails on an `ignore` that is not needed."""

import celery_crond
from celery_crond import Control, Cron, JobSpec, LockBusy, current_run, hold_lock, locked, timeout


@locked(by="account")
@timeout("5m")
def bill(account: int, *, dry: bool = False) -> str:
    run = current_run()
    return run.scheduled_at.isoformat() if run else ""


def decorators_keep_the_signature() -> str:
    bill("one")  # type: ignore[arg-type]
    return bill(1, dry=True)


def a_lock_has_its_fencing_token() -> int | None:
    with hold_lock("a") as lock:
        return lock.fence


def reports_have_their_keys(control: Control) -> list[float | None]:
    print(control.show("bill")["no_such_key"])  # type: ignore[typeddict-item]
    return [run["duration"] for run in control.history() if run["outcome"] == "failed"]


def an_error_has_its_attributes(busy: LockBusy) -> None:
    busy.lock + 1  # type: ignore[operator]


def a_misspelt_name_is_an_error() -> object:
    return celery_crond.lokced  # type: ignore[attr-defined]


good: JobSpec = {"task": "bill", "schedule": Cron("@daily"), "catch_up": "all"}
bad: JobSpec = {"task": "bill", "schedule": 5, "catch_up": "some"}  # type: ignore[typeddict-item]
