"""Functions for `Fleet.script` that hold a lock while something happens to the keeper."""

import fcntl
import os
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from celery_crond import CrondError, hold_lock
from tests.support.tasks import note, work

from .mischief import DEEDS, delete_folders, fill_disk, temporary_folder


def hold_while_the_home_keeps_being_deleted(python):
    def keep_deleting():
        while True:
            time.sleep(0.5)
            with suppress(OSError):
                delete_folders()

    sys.executable = python
    threading.Thread(target=keep_deleting, daemon=True).start()
    with hold_lock("one", lease=2):
        for number in range(10):
            with hold_lock("other"):
                work("nap", 0.3, number=number)


def take_many_locks_after_mischief(python, deed):
    from celery_crond.worker.keeper import home

    # The first home is where the mischief happens, and the second is in the fleet's folder.
    home.SHARED_MEMORY, os.environ["TMPDIR"] = str(temporary_folder()), os.getcwd()
    with hold_lock("one", lease=2), ExitStack() as more:
        sys.executable = python
        DEEDS[deed]()
        for number in range(100):  # More than there is room set aside for.
            more.enter_context(hold_lock(str(number)))
        work("nap", 2, late=True)


def delete_the_home_as_it_is_opened(pattern):
    deleted = []

    def delete_once(event, arguments):
        if event == "open" and not deleted and Path(str(arguments[0])).match(pattern):
            deleted.append(True)
            delete_folders()

    sys.addaudithook(delete_once)
    with hold_lock("one"):
        assert deleted


def take_a_lock_just_before_the_home_is_lost():
    with hold_lock("first"):
        (keeper,) = psutil.Process().children()
    (home,) = temporary_folder().glob("celery-crond-*")
    keeper.suspend()  # The last that it read is that nothing is held.
    with hold_lock("one", lease=2):
        delete_folders()
        home.mkdir(mode=0o700)
        fcntl.flock(os.open(home, os.O_RDONLY), fcntl.LOCK_EX)  # As another keeper's start does.
        keeper.resume()
        work("nap", 3)


def close_every_descriptor_under_a_lock():
    with ExitStack() as open_files:
        with hold_lock("one", lease=2):
            os.closerange(3, 1024)
            own = [open_files.enter_context(open(f"own-{n}", "w+")) for n in range(20)]
            work("nap", 3, late=True)
        note("untouched", sizes=[os.path.getsize(file.name) for file in own])
        os._exit(0)


def hold_on_a_full_disk():
    fill_disk()
    with hold_lock("one", lease=2):
        work("nap", 3, late=True)


def take_a_lock_with_another_executable(executable):
    sys.executable = executable
    with hold_lock("one"):
        pass


def keep_trying_until_python_is_mended(broken):
    working, sys.executable = sys.executable, broken
    while sys.executable != working or not Path("held").exists():
        try:
            with hold_lock("one"):
                Path("held").touch()
        except CrondError as error:
            note("refused", error=str(error))
            time.sleep(0.002)
        if Path("mended").exists():
            sys.executable = working
