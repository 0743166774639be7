"""The forms that the web page has handed out. Each can be sent once, by the user who got it."""

from enum import StrEnum
from typing import NamedTuple

from celery_crond.store.store import Store
from celery_crond.util.times import HOUR
from celery_crond.util.tokens import new_token

LIFETIME = HOUR


class Stage(StrEnum):
    OPEN = "open"
    # Its action is being carried out.
    SENT = "sent"
    DONE = "done"
    FAILED = "failed"


class Form(NamedTuple):
    id: str
    # A digest of the user and of the action with its subject.
    purpose: str
    stage: str = Stage.OPEN
    # Tells the request that has sent it from the others that tried.
    sender: str = ""
    # What happened, for the user.
    result: str = ""


def open_form(store: Store, purpose: str) -> Form:
    form = Form(new_token(), purpose)
    _move(store, form, follows=None)
    return form


def read_form(store: Store, form_id: str) -> Form | None:
    record = store.run("admin/form", id=form_id)
    return Form(**record) if record else None


def claim_form(store: Store, form: Form) -> bool:
    """True for one caller alone, who is to carry out its action."""
    claimed = form._replace(stage=Stage.SENT, sender=new_token())
    return _move(store, claimed, follows=Stage.OPEN) == claimed


def close_form(store: Store, form: Form, stage: Stage, result: str) -> None:
    _move(store, form._replace(stage=stage, result=result), follows=Stage.SENT)


def _move(store: Store, form: Form, follows: Stage | None) -> Form | None:
    record = store.run(
        "admin/form", id=form.id, record=form._asdict(), follows=follows, lifetime=LIFETIME
    )
    return Form(**record) if record else None
