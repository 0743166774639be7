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

from celery_crond.runs.ending import Ending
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
from celery_crond.worker.keeper.protocol import JOURNAL, Phase
from celery_crond.worker.keeper.store_sync import StoreSync
from celery_crond.worker.keeper.watched_process import WatchedProcess

_INTERVAL = 0.1
_SHORTEST_WAIT = 0.005
# Once its worker is gone, the seconds that it has to free and record what that left.
_SHUTDOWN_PATIENCE = 1.5
# The seconds that it then waits for a store that is down, to record a run that has ended.
_RESULT_PATIENCE = 3600.0
_MOST_INHERITED_DESCRIPTORS = 65_536


class Keeper:
    """The main thread kills, and another calls the store, so a store that hangs delays no kill."""

    def __init__(self, config: KeeperConfig) -> None:
        self._config = config
        self._store_sync = StoreSync(config)
        self._processes: dict[str, WatchedProcess] = {}
        self._worker = find_process(config.worker.pid, config.worker.id.rpartition("-")[2])
        self._wakeup_pipes = open_wakeup_pipes(config.home)
        self._has_changes = threading.Event()
        self._is_leaving = False

    def run(self) -> None:
        sync_thread = threading.Thread(target=self._sync_with_store, daemon=True)
        sync_thread.start()
        while is_alive(self._worker):
            # Asked first, so that the check finds all that was held when the home was deleted.
            has_home = self._has_home() or self._rebuild_home()
            has_resources = self._check_processes(_INTERVAL, is_orphan=False)
            if not has_resources and not has_home:
                return  # Another keeper was first in the new home, or none can be made.
        gone_at = time.monotonic()
        deadline = gone_at + _SHUTDOWN_PATIENCE
        while self._check_processes(_INTERVAL / 5, is_orphan=True) and time.monotonic() < deadline:
            if self._has_unrecorded_result() and time.monotonic() < gone_at + _RESULT_PATIENCE:
                deadline = time.monotonic() + _SHUTDOWN_PATIENCE
        self._is_leaving = True
        self._has_changes.set()
        sync_thread.join(max(deadline - time.monotonic(), 0))
        shutil.rmtree(self._config.home, ignore_errors=True)

    def _has_unrecorded_result(self) -> bool:
        return any(
            entry.phase is Phase.HANDED_OVER
            and isinstance(entry.detail, Ending)
            and entry.token not in process.status.done
            for process in self._processes.values()
            for entry in process.entries
        )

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
                    for pipe in self._wakeup_pipes:
                        os.close(pipe)
                    self._wakeup_pipes = open_wakeup_pipes(home)
                    return True
        return False

    def _check_processes(self, longest_wait: float, *, is_orphan: bool) -> bool:
        """Returns whether any process still has a resource."""
        processes = dict(self._processes)
        for name in os.listdir(HOME_DESCRIPTOR):
            if name.endswith(JOURNAL) and name not in processes:
                with suppress(OSError, ValueError):  # It is gone again, or it is no journal.
                    path = self._config.home / name
                    processes[name] = WatchedProcess(
                        path, needs_credentials=self._store_sync.needs_credentials
                    )
        wake = time.monotonic() + longest_wait
        for name, process in list(processes.items()):
            if process.is_settled:
                processes.pop(name).remove()
            elif not process.is_cleared:
                process.refresh()
                wake = min(wake, process.enforce(self._config.connection_id, is_orphan=is_orphan))
        self._processes = processes
        self._has_changes.set()
        wait = max(wake - time.monotonic(), _SHORTEST_WAIT)
        readable, _, _ = select.select(self._wakeup_pipes, [], [], wait)
        for pipe in readable:
            os.read(pipe, 1024)
        return any(process.entries for process in processes.values())

    def _sync_with_store(self) -> None:
        last_error = ""
        while self._has_changes.wait() and not self._is_leaving:
            self._has_changes.clear()
            try:
                self._store_sync.sync(list(self._processes.values()))
            except Exception as error:
                if repr(error) != last_error:
                    last_error = repr(error)
                    with suppress(OSError):  # The log's disk may be full.
                        traceback.print_exc()
        self._store_sync.leave()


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
