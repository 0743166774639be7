import random
from datetime import UTC, datetime
from unittest.mock import Mock

import pytest
from celery.schedules import crontab

from celery_crond.schedule.entries import Defaults, read_entry
from celery_crond.schedule.job import Policy
from celery_crond.schedule.planner import plan
from celery_crond.schedule.progress import CLAIM_TTL, Situation, advance, begin
from celery_crond.schedule.slots import Grid, walk
from celery_crond.util.times import NEVER, SECOND, to_iso, to_ms


def at(clock, day=6):
    return to_ms(datetime.fromisoformat(f"2026-01-{day:02}T{clock}+00:00"))


def job(schedule, **keys):
    return read_entry("job", {"task": "t", "schedule": schedule, **keys}, Defaults())


def step(entry, checkpoint, now, **situation):
    return advance(entry, begin(entry, checkpoint), Situation(now, **situation))


def confirmed(taken):
    return taken.state._replace(pending=(), claimed_until=0)


def test_a_slot_missed_by_a_minute_is_sent():
    taken = step(job("0 * * * *"), at("13:00"), at("14:01"))
    assert (taken.state.pending, taken.gaps, taken.state.next) == ((at("14:00"),), (), at("15:00"))


def test_a_slot_outside_the_window_is_recorded_as_missed():
    taken = step(job("0 * * * *", catch_up_window="30m"), at("00:00"), at("01:55"))
    assert taken.gaps == ((at("01:00"), at("01:00"), 1, "window"),)
    assert (taken.sends, taken.state.next) == (False, at("02:00"))


def test_latest_sends_the_newest_slot_and_counts_the_rest():
    taken = step(job("* * * * *"), at("22:00", 5), at("06:00:30"))
    assert taken.state.pending == (at("06:00"),)
    assert taken.gaps == ((at("22:01", 5), at("05:59"), 479, "superseded"),)
    assert taken.state.next == at("06:01")


def test_all_sends_the_newest_slots_up_to_its_limit_oldest_first():
    entry = job("* * * * *", catch_up="all", catch_up_limit=10)
    taken = step(entry, at("22:00", 5), at("06:00:30"))
    assert taken.state.pending == tuple(range(at("05:51"), at("06:01"), 60 * SECOND))
    assert [(gap.slots, gap.reason) for gap in taken.gaps] == [(470, "limit")]
    assert taken.state.next == at("06:01")


@pytest.mark.parametrize(
    ("now", "sent"), [("00:30:02", True), ("00:30:59", True), ("00:31", False)]
)
def test_none_sends_only_what_is_under_a_minute_late(now, sent):
    taken = step(job("30 0 * * *", catch_up="none"), at("00:30", 5), at(now))
    assert (taken.sends, len(taken.gaps)) == (sent, int(not sent))


def test_an_edited_timing_starts_from_the_edit():
    state, now = begin(job("30 13 * * *"), at("13:30", 5)), at("12:20")
    taken = advance(job("0 16 * * *"), state, Situation(now, edited_at=now))
    assert (taken.sends, taken.state.next, taken.replaced_timing) == (
        False,
        at("16:00"),
        state.timing,
    )


def test_a_slot_owed_under_the_old_timing_is_settled_first():
    new, situation = job("0 16 * * *"), Situation(at("14:00"), edited_at=at("14:00"))
    owed = advance(new, begin(job("30 13 * * *"), at("13:30", 5)), situation)
    assert owed.state.pending == (at("13:30"),)
    assert advance(new, confirmed(owed), situation).state.next == at("16:00")


def test_the_stored_timing_wins_while_a_live_beat_serves_it():
    state, new = begin(job("30 13 * * *"), at("13:30", 5)), job("0 12 * * *")
    assert advance(new, state, Situation(at("12:20"), contested=True)).state == state
    starved = Situation(at("13:30:06"), contested=True, edited_at=at("13:30:06"))
    assert advance(new, state, starved).state.pending == (at("13:30"),)


def test_a_new_job_starts_from_now():
    taken = step(job("0 0 * * *"), at("15:00"), at("23:59:59"))
    assert (taken.sends, taken.state.next) == (False, at("00:00", 7))


def test_a_late_run_does_not_move_an_interval():
    taken = step(job("every 24h"), at("01:00", 5), at("11:30"))
    assert (taken.state.pending, taken.state.next) == ((at("01:00"),), at("01:00", 7))


def test_a_celery_crontab_needs_both_day_fields_and_cron_text_either():
    def days(schedule):
        start, end = (to_ms(datetime(2017, *day, tzinfo=UTC)) for day in ((10, 1), (11, 5)))
        return [to_iso(slot)[5:10] for slot in walk(job(schedule).timing.slots(0), start, end)]

    assert days(crontab(0, 22, day_of_month="1-7", day_of_week=6)) == ["10-07", "11-04"]
    assert days("0 22 1-7 * 6")[:9] == [f"10-{day:02}" for day in (*range(1, 8), 14, 21)]


def test_a_celery_crontab_runs_once_in_a_repeated_hour():
    slots = job(crontab(30, 2), timezone="Europe/Berlin").timing.slots(0)
    start = to_ms(datetime(2026, 10, 24, 12, tzinfo=UTC))
    found = [to_iso(slot, "Europe/Berlin") for slot in walk(slots, start, start + 86_400_000)]
    assert found == ["2026-10-25T02:30:00+02:00"]


def test_jitter_delays_the_send_and_keeps_the_slot():
    entry = job("0 * * * *", jitter="30m", catch_up="none")
    due = at("14:00") + entry.policy.delay
    assert entry.policy.delay == job("0 * * * *", jitter="30m").policy.delay > 60 * SECOND
    assert not step(entry, at("13:00"), due - 1).sends
    assert step(entry, at("13:00"), due + 59 * SECOND).state.pending == (at("14:00"),)


def test_start_and_end_bound_the_slots_and_start_anchors_an_interval():
    entry = job("every 1h", start="2026-01-06T10:15", end="2026-01-06T12:15", catch_up="all")
    taken = step(entry, at("00:00"), at("23:00"))
    assert taken.state.pending == (at("10:15"), at("11:15"), at("12:15"))
    assert taken.state.next == NEVER


def test_a_pending_run_is_resent_after_the_hold_under_the_policy():
    entry = job("0 * * * *")
    held = step(entry, at("13:00"), at("14:00")).state
    assert not advance(entry, held, Situation(at("14:00") + CLAIM_TTL - 1)).sends
    assert advance(entry, held, Situation(at("14:59"))).state.pending == (at("14:00"),)
    late = advance(entry, held, Situation(at("15:01")))
    assert (late.sends, late.gaps) == (False, ((at("14:00"), at("14:00"), 1, "superseded"),))


def test_a_resumed_job_starts_from_the_resume():
    entry = job("0 * * * *", catch_up="all")
    taken = step(entry, at("09:00"), at("14:10"), paused_until=at("12:30"))
    assert taken.gaps == ((at("10:00"), at("12:00"), 3, "paused"),)
    assert taken.state.pending == (at("13:00"), at("14:00"))


@pytest.mark.parametrize("schedule", ["every 1s", "* * * * * *"])
def test_a_year_of_outage_is_counted_and_not_walked(schedule):
    now, year = at("12:00"), 365 * 86_400
    slots = Mock(wraps=job(schedule, timezone="Europe/Berlin").timing.slots(0))
    planned = plan(slots, Policy(), now - year * SECOND, now)
    assert (planned.send, planned.gaps[0].slots) == ((now,), year - 1)
    assert len(slots.mock_calls) < 100


def test_every_slot_is_sent_or_has_a_reason():
    chance = random.Random(7)
    for _ in range(500):
        grid = Grid(chance.randint(1, 50) * SECOND, chance.randrange(SECOND))
        window = chance.choice([None, 30 * SECOND, 200 * SECOND])
        catch_up = chance.choice(["latest", "all", "none"])
        policy = Policy(catch_up, window, chance.randint(1, 20), chance.choice([0, 7000]))
        now = chance.randrange(1000 * SECOND)
        planned, due = plan(grid, policy, 0, now), list(walk(grid, 0, now - policy.delay))
        passed = [slot for gap in planned.gaps for slot in walk(grid, gap.first - 1, gap.last)]
        assert passed + list(planned.send) == due
        assert sum(gap.slots for gap in planned.gaps) == len(passed)
        ages = {slot: now - policy.delay - slot for slot in due}
        fresh = [slot for slot in due if ages[slot] <= (window or NEVER)]
        fresh = [slot for slot in fresh if catch_up != "none" or ages[slot] < 60 * SECOND]
        assert list(planned.send) == fresh[-(policy.limit if catch_up == "all" else 1) :]
