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
from tests.support.fleet import keeper_home
from tests.support.waiting import wait_for

# As on a system that has no shared memory, where the keeper's files are in the temporary folder.
NO_SHARED_MEMORY = """
# In processes only
import celery_crond.worker.keeper.home
celery_crond.worker.keeper.home.SHARED_MEMORY = "/no/such/folder"
"""
MISCHIEF = """
import shutil, tarfile, tempfile
from pathlib import Path
from celery_crond import locked

def files():
    return [path for path in Path(tempfile.gettempdir()).rglob("*") if path.is_file()]

def archive():
    with tarfile.open(os.devnull, "w") as tar:
        tar.add(tempfile.gettempdir())

def delete_folders():
    for path in Path(tempfile.gettempdir()).glob("celery-crond-*"):
        shutil.rmtree(path)

def delete_files():
    for path in files():
        path.unlink()

def overwrite():
    for path in files():
        path.write_text("garbage")

def fill_disk():
    with open(Path(tempfile.gettempdir(), "ballast"), "ab", buffering=0) as file:
        try:
            while True:
                file.write(bytes(4096))
        except OSError as error:
            note("full", error=error.strerror)

@app.task(name="mischief")
@locked("one", lease=2)
def mischief(name, how):
    work("nap", 2, early=True)  # Until the lease that it took first is over.
    globals()[name]()
    work(how, 3, late=True)
"""


def assert_held_to_the_end(fleet):
    fleet.wait_for_note("start")
    locker = RedisLocker(fleet.redis.url, "shop")
    wait_for(lambda: locker.take("one", "rival"))
    assert fleet.ledger.read("end", late=True)
    assert not fleet.ledger.read("stopped")


@pytest.mark.parametrize(
    ("name", "pool", "how"),
    [
        ("archive", "prefork", "nap"),
        ("delete_folders", "prefork", "nap"),
        ("delete_folders", "solo", "hold_gil"),
        ("delete_files", "threads", "nap"),
        ("overwrite", "prefork", "nap"),
    ],
)
def test_a_task_keeps_its_lock_whatever_it_does_to_the_keepers_files(fleet, name, pool, how):
    app = fleet.configure({}, MISCHIEF + NO_SHARED_MEMORY)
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
    fleet.configure({}, MISCHIEF + NO_SHARED_MEMORY)
    script = fleet.script(f"""
    import contextlib, sys, threading

    def keep_deleting():
        while True:
            time.sleep(0.5)
            with contextlib.suppress(OSError):
                delete_folders()

    sys.executable = {slow_python!r}
    threading.Thread(target=keep_deleting, daemon=True).start()
    with hold_lock("one", lease=2):
        for number in range(10):
            with hold_lock("other"):
                work("nap", 0.3, number=number)
    """)
    assert script.wait(60) == 0
    assert len(fleet.ledger.read("end")) == 10
    assert (fleet.folder / "starts").read_text() == "\n"


@pytest.mark.parametrize("cause", ["delete_folders()", "fill_disk()"])
def test_a_holder_that_needs_new_files_does_not_depend_on_a_keepers_start(
    fleet, request, slow_python, cause
):
    if cause == "fill_disk()":
        request.getfixturevalue("on_small_disk")
    fleet.configure({}, MISCHIEF)
    script = fleet.script(f"""
    import contextlib, sys
    from celery_crond.worker.keeper import home

    # The first home is where the mischief happens, and the second is beside the script.
    home.SHARED_MEMORY, os.environ["TMPDIR"] = tempfile.gettempdir(), os.getcwd()
    with hold_lock("one", lease=2), contextlib.ExitStack() as more:
        sys.executable = {slow_python!r}
        {cause}
        for number in range(100):  # More than there is room set aside for.
            more.enter_context(hold_lock(str(number)))
        work("nap", 2, late=True)
    """)
    assert script.wait(60) == 0
    assert fleet.ledger.read("end", late=True)


@pytest.mark.parametrize("opened", ["celery-crond-*/*.journal", "celery-crond-*"])
def test_a_lock_is_taken_though_the_home_is_deleted_as_it_is_opened(fleet, opened):
    fleet.configure({}, MISCHIEF + NO_SHARED_MEMORY)
    script = fleet.script(f"""
    import sys

    deleted = []

    def delete_once(event, arguments):
        if event == "open" and not deleted and Path(str(arguments[0])).match({opened!r}):
            deleted.append(True)
            delete_folders()

    sys.addaudithook(delete_once)
    with hold_lock("one"):
        assert deleted
    """)
    assert script.wait(30) == 0


def test_a_keeper_that_loses_its_home_stays_for_a_lock_that_was_taken_just_before(fleet):
    fleet.configure({}, MISCHIEF + NO_SHARED_MEMORY)
    script = fleet.script("""
    import fcntl, psutil

    with hold_lock("first"):
        (keeper,) = psutil.Process().children()
    (home,) = Path(tempfile.gettempdir()).glob("celery-crond-*")
    keeper.suspend()  # The last that it read is that nothing is held.
    with hold_lock("one", lease=2):
        delete_folders()
        home.mkdir(mode=0o700)
        fcntl.flock(os.open(home, os.O_RDONLY), fcntl.LOCK_EX)  # As another keeper's start does.
        keeper.resume()
        work("nap", 3)
    """)
    assert script.wait(30) == 0
    assert fleet.ledger.read("end")


def test_a_hold_that_is_written_just_before_its_journal_is_deleted_is_kept(tmp_path, monkeypatch):
    written = create_files([tmp_path / "home"], (), KeeperStatus({}, []), with_credentials=False)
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
    script = fleet.script("""
    with hold_lock("one", lease=2):
        os.closerange(3, 1024)
        own = [open(f"own-{n}", "w+") for n in range(20)]
        work("nap", 3, late=True)
    note("untouched", sizes=[os.path.getsize(file.name) for file in own])
    os._exit(0)
    """)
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
    if fleet.run(wrapper, "-c", "").returncode:
        pytest.skip("this user may not mount a file system in a namespace of its own")
    fleet.python = wrapper


@pytest.mark.parametrize("setting", ["", NO_SHARED_MEMORY], ids=["memory", "disk"])
def test_a_task_keeps_its_lock_when_the_disk_fills_up(fleet, on_small_disk, setting):
    app = fleet.configure({}, MISCHIEF + setting)
    fleet.worker(size=1)
    app.send_task("mischief", ["fill_disk", "nap"])
    assert_held_to_the_end(fleet)
    assert fleet.wait_for_note("full")["error"] == "No space left on device"


@pytest.mark.parametrize("has_shared_memory", [True, False])
def test_a_disk_that_is_full_already_costs_nothing_or_is_named(
    fleet, on_small_disk, has_shared_memory
):
    fleet.configure({}, MISCHIEF + ("" if has_shared_memory else NO_SHARED_MEMORY))
    script = fleet.script("fill_disk()\nwith hold_lock('one', lease=2): work('nap', 3, late=True)")
    if has_shared_memory:
        assert_held_to_the_end(fleet)
    else:
        assert script.wait(30) == 1
        assert f"{fleet.folder}/tmp (No space left on device)" in script.log.read_text()
        assert not fleet.ledger.read("start")


def test_the_worker_replaces_a_keeper_that_one_of_its_pool_processes_started(fleet):
    code = """
    from celery_crond import hold_lock

    @app.task(name="block")
    def block():
        # The lease must outlast a new keeper's start, which takes seconds on a busy machine.
        with hold_lock("one", lease=6):
            work("hold_gil", 7, late=True)
    """
    app = fleet.configure({}, code)
    fleet.worker()
    assert not fleet.keepers()
    app.send_task("block")
    fleet.wait_for_note("start")
    (keeper,) = fleet.keepers()
    keeper.kill()
    assert_held_to_the_end(fleet)


def test_a_keeper_is_small_and_a_file_locker_by_path_needs_none(fleet):
    code = "from celery_crond import FileLocker, locked\nfiles = FileLocker('locks')\n"
    code += "app.task(name='locked')(locked()(work))"
    app = fleet.configure({}, code, crond_locker="app:files")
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
    code = "import sys\nsys.executable = '/bin/false'\nwith hold_lock('one'): pass"
    assert fleet.script(code).wait(30) == 0


@pytest.mark.parametrize(
    ("program", "cause"),
    [("echo 'no such library' >&2", "no such library"), ("true", "ends at once, with no message")],
)
def test_a_keeper_that_cannot_start_fails_with_the_cause_and_backs_off(fleet, program, cause):
    python = fleet.folder / "python-broken"
    python.write_text(f"#!/bin/sh\necho >> starts\n{program}\n")
    python.chmod(0o755)
    fleet.configure()
    script = fleet.script(f"""
    import sys
    working, sys.executable = sys.executable, {str(python)!r}
    while sys.executable != working or not os.path.exists("held"):
        try:
            with hold_lock("one"):
                open("held", "w").close()
        except CrondError as error:
            note("refused", error=str(error))
            time.sleep(0.002)
        if os.path.exists("mended"):
            sys.executable = working
    """)
    assert cause in fleet.wait_for_note("refused", 300)["error"]
    assert not (fleet.folder / "held").exists()
    assert len((fleet.folder / "starts").read_text()) <= 8
    fleet.touch("mended")
    assert script.wait(60) == 0


def test_a_new_keeper_clears_away_the_home_of_one_that_died_with_its_worker(fleet):
    fleet.configure({}, NO_SHARED_MEMORY)
    holders = [fleet.script(f"with hold_lock('{n}'): work('sleep', 300)") for n in range(2)]
    fleet.wait_for_note("start", 2)
    homes = [keeper_home(*holder.children()) for holder in holders]
    fleet.lose_host(holders[0])
    for home in homes:
        os.utime(home, (0, time.time() - 120))
    fleet.script("with hold_lock('new'): pass")
    wait_for(lambda: not homes[0].exists())
    assert homes[1].exists()


def test_a_thousand_greenlets_share_a_few_connections_and_write_what_changes(fleet):
    store = fleet.another_redis()
    code = """
    from celery_crond import locked

    @app.task(name="own")
    @locked()
    def own(number):
        note("start")
        while not os.path.exists("go"):
            time.sleep(1)
        note("end")
    """
    app = fleet.configure({}, code, crond_redis_url=store.url, crond_namespace="shop")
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
