"""A lock has one holder, and a healthy holder goes on, whatever becomes of the keeper's files."""

import json
import os
import random
import subprocess
import sys
import time

import pytest

from celery_crond import RedisLocker
from celery_crond.worker.keeper.channel_files import create_files
from celery_crond.worker.keeper.protocol import (
    KeeperStatus,
    Phase,
    TimerResource,
    write_journal_entry,
    write_resource,
)
from celery_crond.worker.keeper.record_file import RecordFile
from celery_crond.worker.keeper.watched_process import WatchedProcess
from tests.locks import apps, keeper_scripts, scripts
from tests.locks.mischief import add_mischief_task
from tests.support.fleet import keeper_home
from tests.support.locked_task import add_locked_task
from tests.support.scripts import work_under_lock
from tests.support.waiting import wait_for

NO_SHARED_MEMORY = [apps.go_without_shared_memory]


def assert_held_to_the_end(fleet):
    fleet.wait_for_note("start")
    locker = RedisLocker(fleet.redis.url, "shop")
    wait_for(lambda: locker.take("one", "rival"))
    assert fleet.ledger.read("end", late=True)
    assert not fleet.ledger.read("stopped")


@pytest.mark.parametrize(
    ("name", "pool", "how"),
    [
        pytest.param("archive", "prefork", "nap", marks=pytest.mark.heavy),
        pytest.param("delete_folders", "prefork", "nap", marks=pytest.mark.heavy),
        ("delete_folders", "solo", "hold_gil"),
        ("delete_files", "threads", "nap"),
        ("overwrite", "prefork", "nap"),
    ],
)
def test_a_task_keeps_its_lock_whatever_it_does_to_the_keepers_files(fleet, name, pool, how):
    app = fleet.configure({}, add_mischief_task, in_processes=NO_SHARED_MEMORY)
    fleet.worker(pool=pool, size=1)
    app.send_task("mischief", [name, how])
    fleet.wait_for_note("start")
    assert keeper_home(*fleet.keepers()).parent == (fleet.folder / "tmp").resolve()
    assert_held_to_the_end(fleet)
    wait_for(lambda: len(fleet.keepers()) == 1)


@pytest.fixture
def slow_python(fleet):
    """Counts its starts in the file `starts`, and takes longer than a lease for each."""
    python = fleet.folder / "python-slow"
    python.write_text(f'#!/bin/sh\necho >> starts\nsleep 3\nexec {sys.executable} "$@"\n')
    python.chmod(0o755)
    return str(python)


def test_one_keeper_serves_however_often_its_home_is_deleted(fleet, slow_python):
    fleet.configure({}, add_mischief_task, in_processes=NO_SHARED_MEMORY)
    script = fleet.script(
        keeper_scripts.hold_while_the_home_keeps_being_deleted, python=slow_python
    )
    assert script.wait(60) == 0
    assert len(fleet.ledger.read("end")) == 10
    assert (fleet.folder / "starts").read_text() == "\n"


@pytest.mark.parametrize("cause", ["delete_folders", "fill_disk"])
def test_a_holder_that_needs_new_files_does_not_depend_on_a_keepers_start(
    fleet, request, slow_python, cause
):
    if cause == "fill_disk":
        request.getfixturevalue("on_small_disk")
    fleet.configure({}, add_mischief_task)
    script = fleet.script(
        keeper_scripts.take_many_locks_after_mischief, python=slow_python, deed=cause
    )
    assert script.wait(60) == 0
    assert fleet.ledger.read("end", late=True)


@pytest.mark.parametrize("opened", ["celery-crond-*/*.journal", "celery-crond-*"])
def test_a_lock_is_taken_though_the_home_is_deleted_as_it_is_opened(fleet, opened):
    fleet.configure({}, add_mischief_task, in_processes=NO_SHARED_MEMORY)
    script = fleet.script(keeper_scripts.delete_the_home_as_it_is_opened, pattern=opened)
    assert script.wait(30) == 0


def test_a_keeper_that_loses_its_home_stays_for_a_lock_that_was_taken_just_before(fleet):
    fleet.configure({}, add_mischief_task, in_processes=NO_SHARED_MEMORY)
    script = fleet.script(keeper_scripts.take_a_lock_just_before_the_home_is_lost)
    assert script.wait(30) == 0
    assert fleet.ledger.read("end")


def test_a_hold_that_is_written_just_before_its_journal_is_deleted_is_kept(tmp_path, monkeypatch):
    written = create_files(
        [tmp_path / "home"], (), KeeperStatus({}, [], {}), with_credentials=False
    )
    watched = WatchedProcess(written.journal.path, needs_credentials=False)

    def read_a_moment_too_soon():
        entries = WatchedProcess.read(watched)
        timer = write_resource(TimerResource(kill_at=0), is_killable=False)
        written.rewrite_journal([write_journal_entry("token", Phase.ACTIVE, None, timer)])
        written.journal.path.unlink()
        return entries

    with monkeypatch.context() as patch:
        patch.setattr(watched, "read", read_a_moment_too_soon)
        watched.refresh()
    assert not watched.is_dead
    watched.refresh()
    assert [entry.token for entry in watched.entries] == ["token"]
    watched.remove()
    written.close()


def test_a_holder_that_closes_every_descriptor_keeps_its_lock_and_its_own_files(fleet):
    fleet.configure()
    script = fleet.script(keeper_scripts.close_every_descriptor_under_a_lock)
    assert_held_to_the_end(fleet)
    assert script.wait(30) == 0
    assert fleet.wait_for_note("untouched")["sizes"] == [0] * 20


@pytest.fixture
def on_small_disk(fleet):
    """Makes the fleet's processes see a temporary folder of one megabyte."""
    mount = f'mount -t tmpfs -o size=1m,mode=700 none "$TMPDIR" && exec {sys.executable} "$@"'
    wrapper = fleet.folder / "python-on-small-disk"
    wrapper.write_text(f"#!/bin/sh\nexec unshare -rm sh -c '{mount}' sh \"$@\"\n")
    wrapper.chmod(0o755)
    if fleet.run(wrapper, "--version").returncode:
        pytest.skip("this user may not mount a file system in a namespace of its own")
    fleet.python = wrapper


@pytest.mark.parametrize("setting", [[], NO_SHARED_MEMORY], ids=["memory", "disk"])
def test_a_task_keeps_its_lock_when_the_disk_fills_up(fleet, on_small_disk, setting):
    app = fleet.configure({}, add_mischief_task, in_processes=setting)
    fleet.worker(size=1)
    app.send_task("mischief", ["fill_disk", "nap"])
    assert_held_to_the_end(fleet)
    assert fleet.wait_for_note("full")["error"] == "No space left on device"


@pytest.mark.parametrize("has_shared_memory", [True, False])
def test_a_disk_that_is_full_already_costs_nothing_or_is_named(
    fleet, on_small_disk, has_shared_memory
):
    setting = [] if has_shared_memory else NO_SHARED_MEMORY
    fleet.configure({}, add_mischief_task, in_processes=setting)
    script = fleet.script(keeper_scripts.hold_on_a_full_disk)
    if has_shared_memory:
        assert_held_to_the_end(fleet)
    else:
        assert script.wait(30) == 1
        assert f"{fleet.folder}/tmp (No space left on device)" in script.log.read_text()
        assert not fleet.ledger.read("start")


def test_the_worker_replaces_a_keeper_that_one_of_its_pool_processes_started(fleet):
    app = fleet.configure({}, apps.add_task_that_locks_in_its_body)
    fleet.worker()
    assert not fleet.keepers()
    app.send_task("block")
    fleet.wait_for_note("start")
    (keeper,) = fleet.keepers()
    keeper.kill()
    assert_held_to_the_end(fleet)


def test_a_keeper_is_small_and_a_file_locker_by_path_needs_none(fleet):
    app = fleet.configure({}, add_locked_task, crond_locker="tests.locks.file_locker:files")
    fleet.worker()
    app.send_task("locked")
    assert fleet.wait_for_note("end")["fence"]
    assert not fleet.keepers()
    command = [sys.executable, "-X", "importtime", "-m", "celery_crond.worker.keeper"]
    imports = subprocess.run(command, input="", capture_output=True, text=True).stderr.split()
    assert "redis" in imports
    assert not {"celery", "kombu"}.intersection(imports)


def test_where_the_executable_is_not_python_the_keeper_finds_one(fleet):
    fleet.configure()
    script = fleet.script(
        keeper_scripts.take_a_lock_with_another_executable, executable="/bin/false"
    )
    assert script.wait(30) == 0


@pytest.mark.parametrize(
    ("program", "cause"),
    [("echo 'no such library' >&2", "no such library"), ("true", "ends at once, with no message")],
)
def test_a_keeper_that_cannot_start_fails_with_the_cause_and_backs_off(fleet, program, cause):
    python = fleet.folder / "python-broken"
    python.write_text(f"#!/bin/sh\necho >> starts\n{program}\n")
    python.chmod(0o755)
    fleet.configure()
    script = fleet.script(keeper_scripts.keep_trying_until_python_is_mended, broken=str(python))
    assert cause in fleet.wait_for_note("refused", 300)["error"]
    assert not (fleet.folder / "held").exists()
    assert len((fleet.folder / "starts").read_text()) <= 8
    fleet.touch("mended")
    assert script.wait(60) == 0


def test_a_new_keeper_clears_away_the_home_of_one_that_died_with_its_worker(fleet):
    fleet.configure(in_processes=NO_SHARED_MEMORY)
    holders = [fleet.script(work_under_lock, name=name, how="sleep", amount=300) for name in "01"]
    fleet.wait_for_note("start", 2)
    homes = [keeper_home(*holder.children()) for holder in holders]
    fleet.lose_host(holders[0])
    for home in homes:
        os.utime(home, (0, time.time() - 120))
    fleet.script(scripts.take_and_release, name="new")
    wait_for(lambda: not homes[0].exists())
    assert homes[1].exists()


def test_a_thousand_greenlets_share_a_few_connections_and_write_what_changes(fleet):
    store = fleet.another_redis()
    conf = {"crond_redis_url": store.url, "crond_namespace": "shop"}
    app = fleet.configure({}, apps.add_task_that_waits_under_its_own_lock, **conf)
    for number in range(1000):
        app.send_task("own", [number])
    worker = fleet.worker(pool="gevent", size=1000)
    fleet.wait_for_note("start", 1000)
    assert len(fleet.control.locks()) == 1000
    fleet.touch("go")
    fleet.wait_for_note("end", 1000)
    wait_for(lambda: not fleet.control.locks())
    assert store.client.info("stats")["total_connections_received"] < 100
    # A journal that was written whole for each change would make this over a gigabyte.
    assert worker.io_counters().write_chars < 50_000_000


def test_a_reader_sees_whole_records_of_the_newest_content_alone(tmp_path):
    chance, writer = random.Random(5), RecordFile(tmp_path / "file", create=True)
    reader, written, seen = RecordFile(writer.path), [], []
    for _ in range(2000):
        record = "x" * chance.choice([1, 1, 1, 40, 3000])
        if not written or chance.random() < 0.2:
            writer.rewrite(json.dumps(record))
            written = [record]
        else:
            writer.append(json.dumps(record))
            written.append(record)
        if chance.random() < 0.3:
            is_rewritten, records = reader.read_new()
            seen = records if is_rewritten else seen + records
            assert seen == written
    writer.rewrite(json.dumps("torn"))
    with writer.path.open("r+b") as file:
        file.seek(writer.end - 2)
        file.write(b"?")
    assert reader.read_new().records == []
