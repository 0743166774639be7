"""One contract, for both lockers."""

import json
import signal
from uuid import uuid4

import pytest

from celery_crond import FileLocker, LockBusy, RecoverableLocker, RedisLocker, Verdict, hold_lock
from tests.locks import scripts
from tests.support.fleet import keeper_home
from tests.support.waiting import wait_for

NAMES = ["plain", "../../etc/passwd", "a/b", "A/b", "é ✓\n{x}", "*", ".", "x" * 1000]


@pytest.fixture(params=["redis", "file"])
def locker(request, shared_redis, tmp_path):
    if request.param == "file":
        return FileLocker(tmp_path / "locks")
    return RedisLocker(shared_redis.url, str(uuid4()))


def test_only_the_holder_releases(locker):
    assert isinstance(locker, RecoverableLocker)
    assert locker.take("a", "first")
    assert not locker.take("a", "second")
    assert not locker.release("a", "second")
    assert (locker.holder("a"), locker.is_locked("a")) == ("first", True)
    assert locker.release("a", "first")
    assert (locker.holder("a"), locker.is_locked("a")) == (None, False)
    assert locker.take("a", "second")
    assert not locker.release("a", "first")
    assert locker.release("a", "second")


def test_any_text_is_a_name_of_its_own(locker, tmp_path):
    assert all(locker.take(name, name) for name in NAMES)
    assert [locker.holder(name) for name in NAMES] == NAMES
    assert {path.parent.name for path in tmp_path.rglob("*.lock")} <= {"locks"}
    assert all(locker.release(name, name) for name in NAMES)
    assert not list(tmp_path.rglob("*.lock"))


def test_fences_grow_even_if_the_storage_is_emptied(locker, shared_redis, tmp_path):
    fences = []
    for _ in range(3):
        with hold_lock("a", locker=locker) as lock:
            fences.append(lock.fence)
        shared_redis.client.flushall()
        (tmp_path / "locks" / "fence").unlink(missing_ok=True)
    assert fences == sorted(set(fences))


def test_a_refusal_names_a_live_holder_and_an_error_frees_the_lock(locker):
    with pytest.raises(LockBusy) as busy, hold_lock("a", locker=locker):
        pid = json.loads(locker.holder("a"))["pid"]
        with hold_lock("a", locker=locker, on_busy="wait"):
            pass
    assert (busy.value.verdict, busy.value.holder["pid"]) == (Verdict.ALIVE, pid)
    assert not locker.is_locked("a")


def place_of(fleet, kind):
    return str(fleet.folder / "locks") if kind == "file" else fleet.redis.url


@pytest.mark.parametrize("kind", ["redis", "file"])
def test_a_killed_script_frees_its_lock_though_its_forked_child_lives(fleet, kind):
    fleet.configure(broker="memory://")
    locker = scripts.open_locker(place_of(fleet, kind))
    script = fleet.script(scripts.fork_under_a_lock, place=place_of(fleet, kind))
    fleet.wait_for_note("held")
    assert locker.is_locked("a")
    homes = [keeper_home(keeper) for keeper in fleet.keepers()]
    assert len(homes) == (kind == "redis")
    script.kill()
    wait_for(lambda: not locker.is_locked("a") and not fleet.keepers())
    assert not any(home.exists() for home in homes)


@pytest.mark.alone
@pytest.mark.parametrize("kind", ["redis", pytest.param("file", marks=pytest.mark.heavy)])
def test_eight_processes_some_killed_never_overlap_in_ten_thousand_attempts(fleet, kind):
    fleet.configure()
    place = place_of(fleet, kind)

    def start(attempts, is_mortal=False):
        return fleet.script(scripts.contend, place=place, attempts=attempts, is_mortal=is_mortal)

    mortals = [start(1250, is_mortal=True) for _ in range(4)]
    others = [start(1250) for _ in range(4)]
    killed = 0
    for process in mortals:
        if process.wait(120) == -signal.SIGKILL:
            killed += 1
            made = fleet.ledger.read("end", pid=process.pid)[-1]["attempts"]
            others.append(start(1250 - made))
    assert [process.wait(120) for process in others] == [0] * len(others)
    assert killed
    notes = fleet.ledger.read()
    pairs = list(zip(notes[::2], notes[1::2], strict=True))
    assert all(
        (a["event"], b["event"], a["fence"]) == ("start", "end", b["fence"]) for a, b in pairs
    )
    fences = [start["fence"] for start, _ in pairs]
    assert fences == sorted(set(fences))
    assert len(fences) > 200


def test_a_thread_with_no_current_app_contends_for_the_same_lock(fleet):
    fleet.configure()
    # Celery's blank app would take this for its broker, and so have locks of its own there.
    env = {"CELERY_BROKER_URL": fleet.redis.url}
    assert fleet.script(scripts.contend_from_threads_with_no_current_app, env=env).wait(30) == 0
    assert [note["event"] for note in fleet.ledger.read()] == ["LockBusy", "ConfigError"]
    assert "set_default()" in fleet.ledger.read()[1]["error"]
