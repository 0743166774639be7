"""The types of a run agree with the scripts, and with what is stored and sent."""

import json
import re
from datetime import UTC, datetime

import pytest

from celery_crond import CommandKilled, Cron, Every
from celery_crond.runs.ending import Ending, NextAttempt, read_result, write_result
from celery_crond.runs.failures import ending_for
from celery_crond.runs.outcomes import Outcome, Reason
from celery_crond.runs.states import RunState
from celery_crond.runs.ticket import Ticket
from celery_crond.schedule.entries import Defaults, read_entry
from tests.support.servers import ROOT

SCRIPTS = "".join(path.read_text() for path in ROOT.glob("celery_crond/store/lua/*/*.lua"))


@pytest.mark.parametrize(("field", "enum"), [("outcome", Outcome), ("reason", Reason)])
def test_the_scripts_use_only_known_words(field, enum):
    words = set(re.findall(rf"\b{field} [=~]?= '(\w+)'", SCRIPTS))
    assert words and words <= set(enum)


def test_the_scripts_states_are_those_of_the_enum():
    names, values = re.search(r"local (SENT, .*) = (.*)", SCRIPTS).groups()
    assert values == ", ".join(f"'{RunState[name]}'" for name in names.split(", "))
    assert re.findall(r"state [=~]?= '\w+'", SCRIPTS) == []


@pytest.mark.parametrize(
    "result",
    [
        Ending(Outcome.SUCCEEDED, pid=7, duration=0, exit_code=0, output="é\n"),
        Ending(Outcome.LOST, Reason.WORKER_DIED, "SystemExit: 1", died=True),
        NextAttempt(RunState.REQUEUED, 0, Reason.JOB_UNKNOWN),
        NextAttempt(RunState.RETRYING, 5000, error="ValueError", has_same_number=True),
    ],
)
def test_a_result_survives_the_keepers_journal(result):
    assert read_result(json.loads(json.dumps(write_result(result)))) == result


def test_a_commands_failure_keeps_its_details():
    details = {"exit_code": None, "signal": "SIGTERM", "output": "bye", "reason": "shutdown"}
    assert ending_for(CommandKilled("stopped", details)) == Ending(
        Outcome.FAILED, Reason.SHUTDOWN, "CommandKilled: stopped", signal="SIGTERM", output="bye"
    )


def test_a_ticket_has_the_headers_of_the_first_release():
    ticket = Ticket(
        namespace="shop",
        job="bill",
        slot=1_900_000_000_000,
        zone="Europe/Berlin",
        epoch="abc",
        late=True,
        waits_its_turn=True,
        jitter=250,
        suffix="backfill-12ab",
    )
    assert ticket.to_headers() == {
        "crond_job": "bill",
        "crond_slot": "2030-03-17T17:46:40+00:00",
        "crond_namespace": "shop",
        "crond_run": "abc Europe/Berlin 250 lw backfill-12ab",
    }
    assert Ticket.from_headers(ticket.to_headers()) == ticket
    assert (ticket.id, ticket.cause) == ("091cba45-7074-8320-9555-6739f52d4ecd", "backfill")


@pytest.mark.parametrize("key", ["5000", "-5000", "-5000-trigger-12ab", "5000-unheard_of-1"])
def test_a_runs_key_is_read_back(key):
    assert Ticket.from_key("shop", "bill", key, "UTC").key == key


class Either:
    def __init__(self, *triggers):
        self.triggers = triggers

    def next_after(self, instant):
        return min(trigger.next_after(instant) for trigger in self.triggers)


def test_a_trigger_that_is_built_on_ours_keeps_its_stored_timing():
    """Its digest has the modules and attributes of our classes. A change would restart its job."""
    trigger = Either(Cron("@daily"), Every("90m", datetime(2030, 1, 1, tzinfo=UTC)))
    job = read_entry("job", {"task": "work", "schedule": trigger}, Defaults())
    assert job.timing.text == "trigger||||Either:b117d76648ee6d51"
