"""Enums stay inside the package: users get plain text, in dicts that fit their declared types."""

import logging
from typing import Literal, get_args, get_origin, get_type_hints, is_typeddict

from celery_crond import Control, RedisLocker, signals
from celery_crond.locks.holder import new_holder
from celery_crond.locks.host import this_worker
from celery_crond.locks.probe import PsutilProbe
from celery_crond.runs import announce
from celery_crond.runs.ending import Ending, Gap
from celery_crond.runs.outcomes import Outcome, Reason
from celery_crond.runs.ticket import Ticket
from celery_crond.settings import Settings
from celery_crond.store import runs
from celery_crond.store.store import Store


def fits(value, hint):
    """Exactly, so that a subclass of `str` does not."""
    origin, parts = get_origin(hint), get_args(hint)
    if is_typeddict(hint):
        fields = get_type_hints(hint)
        has_its_keys = type(value) is dict and hint.__required_keys__ <= set(value) <= set(fields)
        return has_its_keys and all(fits(item, fields[key]) for key, item in value.items())
    if origin is Literal:
        return type(value) is str and value in parts
    if origin is list:
        return type(value) is list and all(fits(item, parts[0]) for item in value)
    if origin is dict:
        return type(value) is dict and all(fits(item, parts[1]) for item in value.values())
    if parts:
        return any(fits(value, part) for part in parts)
    return type(value) is hint


def test_each_report_is_of_its_declared_type(fleet):
    entry = {"shell": "true", "schedule": "0 5 * * *", "timeout": 60, "env": {"A": "b"}}
    fleet.configure({"job": {**entry, "catch_up": "all", "jitter": 5}})
    fleet.control.tick()
    fleet.configure({"job": {**entry, "schedule": "0 6 * * *"}})
    control = fleet.control
    control.tick()
    control.pause("job", "a note")
    store = Store.of(Settings(fleet.app))
    ticket = Ticket("shop", "job", 1000)
    runs.open_runs(store, "job", [ticket.key, "2000"])
    delivery = runs.Delivery.of(ticket, acks_late=False)
    runs.admit(store, delivery, runs.Arrival(), this_worker(), 1)
    runs.finish(store, delivery, Ending(Outcome.FAILED, Reason.EXIT_CODE, "no"), this_worker(), 1)
    holder = new_holder(PsutilProbe(), 60_000, None)
    RedisLocker(fleet.redis.url, "shop").take("job", holder.to_value())

    calls = {
        Control.list: (),
        Control.show: ("job",),
        Control.history: (),
        Control.next: ("job",),
        Control.outage: ("job", "3 days ago", "now"),
        Control.locks: (),
        Control.hosts: (),
        Control.check: (),
        Control.health: (),
        Control.trigger: ("job",),
        Control.rerun: ("job",),
        Control.backfill: ("job", "3 days ago", "now"),
    }
    for method, arguments in calls.items():
        report = method(control, *arguments)
        assert report and fits(report, get_type_hints(method)["return"]), (method, report)
    assert all(control.show("job")[key] for key in ("last_edit", "lock", "pause", "runs", "hours"))
    assert fits(control.stop("job", all=True), get_type_hints(Control.stop)["return"])
    assert fits(control.unlock("job", force=True), get_type_hints(Control.unlock)["return"])


def test_signals_and_log_records_have_plain_text(caplog):
    heard = []

    def listen(outcome, reason, **_):
        heard.extend([outcome, reason])

    ticket = Ticket("shop", "plain", 1000)
    for signal in (signals.run_failed, signals.run_skipped):
        signal.connect(listen, sender="plain")
    with caplog.at_level(logging.INFO, "celery_crond"):
        announce.ended(ticket, Ending(Outcome.LOST, Reason.WORKER_DIED))
        announce.passed_over(ticket, Gap(1000, 1000, 1, Reason.PAUSED))
    logged = [word for record in caplog.records for word in (record.outcome, record.reason)]
    assert heard == logged == ["lost", "worker_died", "skipped", "paused"]
    assert {type(word) for word in heard + logged} == {str}
    assert [record.event for record in caplog.records] == ["run_lost", "slots_skipped"]
