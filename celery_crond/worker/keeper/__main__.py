"""The keeper's process."""

import fcntl
import os
import pickle
import shutil
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress

import psutil

from ...locks.probe import PsutilProbe
from . import files
from .errands import Errands
from .launch import STANDBY_DESCRIPTOR, Orders, ensure_standby
from .wards import Ward

_INTERVAL = 0.1
_LAST_WORDS = 1.5


class Keeper:
    """Force is used from the main thread, so that a store that hangs can't delay it."""

    def __init__(self, orders: Orders, home_descriptor: int) -> None:
        self._orders = orders
        self._home_descriptor = home_descriptor
        self._errands = Errands(orders)
        self._wards: dict[str, Ward] = {}
        self._worker = _find_worker(orders)
        self._has_news = threading.Event()
        self._is_leaving = False

    def run(self) -> None:
        errands = threading.Thread(target=self._run_errands, daemon=True)
        errands.start()
        while _is_alive(self._worker):
            if os.fstat(self._home_descriptor).st_nlink == 0:
                return  # The worker makes a new home, and starts a keeper there.
            with suppress(OSError):
                ensure_standby(self._orders)
            self._look(_INTERVAL, is_orphan=False)
        deadline = time.monotonic() + _LAST_WORDS
        while self._look(_INTERVAL / 5, is_orphan=True) and time.monotonic() < deadline:
            pass
        self._is_leaving = True
        self._has_news.set()
        errands.join(max(deadline - time.monotonic(), 0))
        shutil.rmtree(self._orders.home, ignore_errors=True)
        with suppress(OSError):
            self._orders.home.parent.rmdir()

    def _look(self, longest_wait: float, *, is_orphan: bool) -> bool:
        """Returns whether any process still holds something."""
        wards = dict(self._wards)
        for name in os.listdir(self._home_descriptor):
            if name.endswith(files.JOURNAL_SUFFIX) and name not in wards:
                with suppress(FileNotFoundError):
                    wards[name] = Ward(self._orders.home / name)
        wake = time.monotonic() + longest_wait
        for name, ward in list(wards.items()):
            if ward.is_settled:
                wards.pop(name).remove()
            elif not ward.is_cleared:
                ward.refresh()
                stops, link_id = self._errands.report.stops, self._orders.link_id
                wake = min(wake, ward.enforce(stops, link_id, is_orphan=is_orphan))
        self._wards = wards
        self._has_news.set()
        time.sleep(max(wake - time.monotonic(), 0.005))
        return any(ward.entries for ward in wards.values())

    def _run_errands(self) -> None:
        try:
            while self._has_news.wait() and not self._is_leaving:
                self._has_news.clear()
                self._errands.do(list(self._wards.values()))
            self._errands.leave()
        except Exception:
            traceback.print_exc()
            time.sleep(_INTERVAL)
            os._exit(1)  # The standby takes over.


def _find_worker(orders: Orders) -> psutil.Process | None:
    with suppress(psutil.Error):
        if orders.worker.id.endswith(f"-{PsutilProbe().start_time(orders.worker.pid)}"):
            return psutil.Process(orders.worker.pid)
    return None


def _is_alive(process: psutil.Process | None) -> bool:
    try:
        return process is not None and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def main() -> None:
    # A service manager signals every process at once, and tasks run on during a warm shutdown.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, signal.SIG_IGN)
    os.set_inheritable(STANDBY_DESCRIPTOR, False)
    os.closerange(STANDBY_DESCRIPTOR + 1, 1024)
    with suppress(FileNotFoundError, EOFError):
        orders: Orders = pickle.load(sys.stdin.buffer)
        # The active keeper's lock. It also keeps systemd from clearing the folder away.
        home = os.open(orders.home, os.O_RDONLY)
        fcntl.flock(home, fcntl.LOCK_EX)
        os.close(STANDBY_DESCRIPTOR)
        Keeper(orders, home).run()
    os._exit(0)


if __name__ == "__main__":
    main()
