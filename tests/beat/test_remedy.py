"""What a beat does about a message that has not arrived."""

import pytest

from celery_crond.beat.remedy import Evidence, find_remedy, may_probe_with
from celery_crond.runs.ending import Ending
from celery_crond.runs.outcomes import Outcome, Reason
from celery_crond.store.late_runs import GiveUp, LateRun, Resend, Wait
from celery_crond.util.times import DAY, MINUTE

RUN = LateRun.of("job", "1000", {"state": "sent", "sent": 0}, now=MINUTE)
GONE = Evidence(is_queue_empty=True, has_gate=True)
SUPERSEDED = Ending(Outcome.MISSED, Reason.SUPERSEDED)
NEVER_ARRIVED = Ending(Outcome.LOST, Reason.NEVER_ARRIVED)


@pytest.mark.parametrize(
    ("run", "evidence", "remedy"),
    [
        ({}, {}, Resend()),
        ({}, {"is_queue_empty": False, "is_overtaken": True}, Resend()),
        ({"age": 400 * DAY}, {"is_queue_empty": False}, Wait(MINUTE)),
        ({"age": 400 * DAY}, {"is_held": True, "is_overtaken": True}, Wait(MINUTE)),
        ({"age": 400 * DAY}, {"has_gate": False}, Wait(MINUTE)),
        ({}, {"passed_over": SUPERSEDED}, GiveUp(SUPERSEDED)),
        ({"is_under_way": True}, {"passed_over": SUPERSEDED}, Resend()),
        ({"is_tasks_own": True}, {}, GiveUp(NEVER_ARRIVED, may_retry=True)),
        ({}, {"predates_data_loss": True}, GiveUp(Ending(Outcome.LOST, Reason.STORE_RESET))),
        ({}, {"may_have_run_unseen": True}, Wait(MINUTE)),
        ({}, {"may_have_run_unseen": True, "is_overtaken": True}, GiveUp(NEVER_ARRIVED)),
        ({"age": DAY}, {"may_have_run_unseen": True}, GiveUp(NEVER_ARRIVED)),
        ({"age": DAY}, {"may_have_run_unseen": True, "is_queue_empty": False}, Wait(DAY)),
        ({"resends": 1}, {}, Resend()),
        ({"resends": 3}, {}, Wait(3 * MINUTE)),
    ],
)
def test_each_case_has_its_remedy(run, evidence, remedy):
    found = find_remedy(RUN._replace(**run), GONE._replace(**evidence), MINUTE)
    assert (type(found), found) == (type(remedy), remedy)


def test_only_a_run_that_could_be_sent_again_serves_as_a_probe():
    busy = GONE._replace(is_queue_empty=False)
    assert may_probe_with(RUN, busy, MINUTE)
    assert not may_probe_with(RUN._replace(resends=1), busy, MINUTE)
    for doubt in ("is_held", "may_have_run_unseen", "predates_data_loss"):
        assert not may_probe_with(RUN, busy._replace(**{doubt: True}), MINUTE)
