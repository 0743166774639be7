"""What RedBeat and stock beat have stored, as their own code writes it."""

import json
import shelve
from datetime import UTC, datetime, timedelta, timezone
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from celery.beat import ScheduleEntry
from dateutil.rrule import FR, MO, SU
from redbeat.decoder import RedBeatJSONDecoder, RedBeatJSONEncoder
from redbeat.schedules import rrule

from celery_crond import ConfigError
from celery_crond.schedule.entries import Defaults, read_entry
from celery_crond.schedule.slots import walk
from celery_crond.sources.redbeat import read_definition, read_last_run
from celery_crond.sources.stock_file import read_last_runs
from celery_crond.store.redbeat import RedBeatRecord
from celery_crond.util.times import NEVER, to_datetime, to_iso, to_ms
from tests.parsers.cases import chances, is_refusal, result_or_refusal
from tests.schedule.loading import new_app

NOW = 1_800_000_000_000
ODD_VALUES = [None, True, 0, 1, -1, 9999, 1.5, 10**30, "", "x", [], [None], {}, {"__type__": "x"}]
DAYS = [{}, {"byweekday": 0}, {"byweekday": [MO, FR]}, {"bymonthday": (1, -1)}, {"bymonth": 2}]
TIMES = [{}, {"byhour": 0}, {"byhour": [6, 18], "byminute": 0}, {"wkst": SU}, {"count": 300}]


def write_rule(chance):
    zone = timezone(timedelta(minutes=chance.choice([0, -300, 345])))
    start = datetime(chance.choice([1969, 2026]), 2, chance.randint(1, 28), 9, 30, tzinfo=zone)
    freq, parts = chance.choice(["YEARLY", "MONTHLY", "WEEKLY"]), chance.choice(DAYS)
    return rrule(freq, start, chance.choice([1, 5]), **parts, **chance.choice(TIMES))


def encode(**fields):
    return json.dumps(fields, cls=RedBeatJSONEncoder).encode()


def damage_json(chance, text):
    """Replaces or drops one value, at any depth."""
    whole = part = json.loads(text)
    key = chance.choice(list(part))
    while isinstance(part[key], dict) and chance.random() < 0.8:
        part = part[key]
        key = chance.choice(list(part))
    part[key] = chance.choice(ODD_VALUES)
    if chance.random() < 0.1:
        del part[key]
    return json.dumps(whole).encode()


def read_job(definition):
    return read_entry("a", read_definition(RedBeatRecord("a", definition, None, False)), Defaults())


def test_an_imported_rule_has_the_slots_that_redbeat_reads_from_its_record():
    for chance in chances(15):
        definition = encode(task="t", schedule=write_rule(chance))
        theirs = json.loads(definition, cls=RedBeatJSONDecoder)["schedule"].rrule
        ours = islice(walk(read_job(definition).timing.slots(0), NOW, NEVER), 5)
        assert list(ours) == list(map(to_ms, theirs.xafter(to_datetime(NOW), 5))), definition


def test_a_damaged_definition_of_redbeats_gives_a_job_or_a_refusal():
    accepted = 0
    for chance in chances(80):
        whole = encode(task="t", schedule=write_rule(chance), args=[1], options={"queue": "a"})
        accepted += not is_refusal(result_or_refusal(read_job, damage_json(chance, whole)))
    assert accepted > 10


def test_a_damaged_last_run_of_redbeats_can_be_shown_or_is_refused():
    for chance in chances(300):
        last_run = datetime(2026, 12, 31, 23, tzinfo=chance.choice([UTC, ZoneInfo("Asia/Tokyo")]))
        meta = encode(last_run_at=last_run)
        assert read_last_run(RedBeatRecord("a", b"", meta, False)) == last_run
        record = RedBeatRecord("a", b"", damage_json(chance, meta), False)
        found = result_or_refusal(read_last_run, record)
        assert found is None or is_refusal(found) or to_iso(to_ms(found), "Asia/Tokyo"), record


def write_stock_file(path, entries):
    with shelve.open(str(path), "n") as shelf:
        shelf["entries"] = entries
    return path


def stock_entry(last_run_at):
    entry = ScheduleEntry("a", "t", schedule=60, app=new_app())
    entry.last_run_at = last_run_at
    return entry


@pytest.mark.parametrize("entries", [None, ["a"], {"a": None}, {"a": {"task": "t"}}], ids=str)
def test_a_shelf_that_holds_something_else_is_refused(tmp_path, entries):
    with pytest.raises(ConfigError, match="can't be read as stock beat's file"):
        read_last_runs(write_stock_file(tmp_path / "shelf", entries))


def test_a_last_run_at_either_end_of_the_calendar_can_be_shown(tmp_path):
    entries = {"first": stock_entry(datetime.min), "last": stock_entry(datetime.max)}
    assert read_last_runs(write_stock_file(tmp_path / "shelf", entries)) == {
        "first": 0,
        "last": NEVER,
    }
