"""The keeper's process."""

import os
import pickle
import select
import shutil
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress

from celery_crond.worker.keeper import protocol as files
from celery_crond.worker.keeper.home import (
    lock_if_vacant,
    make_home,
    open_wakeup_pipes,
    remove_abandoned_homes,
)
from celery_crond.worker.keeper.launch import (
    HOME_DESCRIPTOR,
    READY,
    STDERR_DESCRIPTOR,
    KeeperConfig,
)
from celery_crond.worker.keeper.processes import find_process, is_alive
from celery_crond.worker.keeper.store_sync import StoreSync
from celery_crond.worker.keeper.watched_process import WatchedProcess

_INTERVAL = 0.1
_LAST_WORDS = 1.5
_MOST_INHERITED_DESCRIPTORS = 65_536


class Keeper:
    """Force is used from the main thread, so that a store that hangs can't delay it."""

    def __init__(self, config: KeeperConfig) -> None:
        self._config = config
        self._errands = StoreSync(config)
        self._wards: dict[str, WatchedProcess] = {}
        self._worker = find_process(config.worker.pid, config.worker.id.rpartition("-")[2])
        self._wakeup_pipes = open_wakeup_pipes(config.home)
        self._has_news = threading.Event()
        self._is_leaving = False

    def run(self) -> None:
        errands = threading.Thread(target=self._run_errands, daemon=True)
        errands.start()
        while is_alive(self._worker):
            # Asked first, so that the look finds all that was held when the home was deleted.
            has_home = self._has_home() or self._rebuild_home()
            if not self._look(_INTERVAL, is_orphan=False) and not has_home:
                return  # Another keeper was first in the new home, or none can be made.
        deadline = time.monotonic() + _LAST_WORDS
        while self._look(_INTERVAL / 5, is_orphan=True) and time.monotonic() < deadline:
            pass
        self._is_leaving = True
        self._has_news.set()
        errands.join(max(deadline - time.monotonic(), 0))
        shutil.rmtree(self._config.home, ignore_errors=True)

    def _has_home(self) -> bool:
        try:
            return os.path.samestat(os.stat(self._config.home), os.fstat(HOME_DESCRIPTOR))
        except OSError:
            return False

    def _rebuild_home(self) -> bool:
        home = self._config.home
        with suppress(OSError):
            make_home(home)
            with lock_if_vacant(home) as lock:
                if lock is not None:
                    os.dup2(lock, HOME_DESCRIPTOR)
                    for bell in self._wakeup_pipes:
                        os.close(bell)
                    self._wakeup_pipes = open_wakeup_pipes(home)
                    return True
        return False

    def _look(self, longest_wait: float, *, is_orphan: bool) -> bool:
        """Returns whether any process still holds something."""
        wards = dict(self._wards)
        for name in os.listdir(HOME_DESCRIPTOR):
            if name.endswith(files.JOURNAL) and name not in wards:
                with suppress(OSError, ValueError):  # It is gone again, or it is no journal.
                    path = self._config.home / name
                    wards[name] = WatchedProcess(
                        path, needs_credentials=self._errands.needs_credentials
                    )
        wake = time.monotonic() + longest_wait
        for name, ward in list(wards.items()):
            if ward.is_settled:
                wards.pop(name).remove()
            elif not ward.is_cleared:
                ward.refresh()
                wake = min(wake, ward.enforce(self._config.connection_id, is_orphan=is_orphan))
        self._wards = wards
        self._has_news.set()
        for bell in select.select(self._wakeup_pipes, [], [], max(wake - time.monotonic(), 0.005))[
            0
        ]:
            os.read(bell, 1024)
        return any(ward.entries for ward in wards.values())

    def _run_errands(self) -> None:
        last_error = ""
        while self._has_news.wait() and not self._is_leaving:
            self._has_news.clear()
            try:
                self._errands.do(list(self._wards.values()))
            except Exception as error:
                if repr(error) != last_error:
                    last_error = repr(error)
                    with suppress(OSError):  # The log's disk may be full.
                        traceback.print_exc()
        self._errands.leave()


def main() -> None:
    # A service manager signals every process at once, and tasks run on during a warm shutdown.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, signal.SIG_IGN)
    os.closerange(STDERR_DESCRIPTOR + 1, _MOST_INHERITED_DESCRIPTORS)
    config: KeeperConfig = pickle.load(sys.stdin.buffer)
    keeper = Keeper(config)
    with suppress(OSError):  # Whoever started this process may be gone.
        os.write(2, f"\n{READY}\n".encode())
    os.dup2(STDERR_DESCRIPTOR, 2)
    os.close(STDERR_DESCRIPTOR)
    remove_abandoned_homes(config.home.parent)
    keeper.run()
    os._exit(0)


if __name__ == "__main__":
    main()
