"""Functions for `Fleet.script` that take locks."""

import os
import random
import signal
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

from celery import Celery

from celery_crond import CrondError, FileLocker, LockBusy, RedisLocker, hold_lock, locked, timeout
from tests.support.tasks import note, work


def open_locker(place):
    return RedisLocker(place) if place.startswith("redis:") else FileLocker(place)


def take_and_release(name, **options):
    with hold_lock(name, **options):
        pass


def wait_for_a_lock_without_a_lease():
    with hold_lock("one", lease=None, on_busy="wait"):
        note("in")


def call_a_locked_function(url):
    locked(locker=RedisLocker(url))(work)()


def fork_under_a_lock(place):
    with hold_lock("a", locker=open_locker(place), lease=None):
        if os.fork():
            note("held")
        time.sleep(60)


def contend(place, attempts, is_mortal):
    locker = open_locker(place)
    random.seed(os.getpid())
    for attempt in range(attempts):
        try:
            with hold_lock("one", locker=locker):
                note("start")
                if random.random() < 0.01 and is_mortal:
                    note("end", attempts=attempt + 1)
                    os.kill(os.getpid(), signal.SIGKILL)
                note("end")
        except LockBusy:
            time.sleep(0.002)


def contend_from_threads_with_no_current_app():
    def try_lock():
        try:
            with hold_lock("one"):
                note("second holder")
        except CrondError as error:
            note(type(error).__name__, error=str(error))

    with hold_lock("one"):
        ThreadPoolExecutor().submit(try_lock).result()
        with Celery("another", set_as_current=False):
            ThreadPoolExecutor().submit(try_lock).result()


@timeout(5)
def raise_in_a_finalizer():
    weakref.finalize(set(), lambda: 1 / 0)


def hold_as_another_host():
    from celery_crond.locks import host

    host.boot_id = lambda: "another machine, with the same host name"
    with hold_lock("one", lease=None):
        work("until", "go")
