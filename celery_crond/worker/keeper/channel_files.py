"""One process's files in one keeper's home."""

import json
import os
from collections.abc import Collection, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from celery_crond.errors import KeeperError
from celery_crond.locks.probe import PsutilProbe
from celery_crond.util.tokens import new_token
from celery_crond.worker.keeper.home import make_home, wake_keeper
from celery_crond.worker.keeper.protocol import (
    CREDENTIALS,
    JOURNAL,
    STATUS,
    KeeperStatus,
    remove_files,
)
from celery_crond.worker.keeper.record_file import RecordFile

# Set aside before each new resource, so that those that exist can always go on to their end. A
# run's ending, with a command's output, is the largest entry.
_JOURNAL_ROOM = 64 * 1024
_STATUS_ROOM, _STATUS_ROOM_PER_RESOURCE = 4096, 128
# New files are often needed because their home is being deleted, and that may not be over yet.
_ATTEMPTS_PER_HOME = 3


class ChannelFiles(NamedTuple):
    journal: RecordFile
    status: RecordFile

    @property
    def home(self) -> Path:
        return self.journal.path.parent

    def are_sound(self) -> bool:
        in_place = self.journal.is_in_place() and self.status.is_in_place()
        return in_place and self.journal.is_as_written()

    def are_read_by_a_keeper(self) -> bool:
        """A keeper locks each journal that it reads, and reads on if that is deleted."""
        try:
            return self.journal.is_as_written() and self.journal.is_locked_by_another()
        except OSError:
            return False

    def reserve(self, resources: int) -> None:
        self.journal.reserve(self.journal.end + _JOURNAL_ROOM)
        self.status.reserve(_STATUS_ROOM + resources * _STATUS_ROOM_PER_RESOURCE)

    def rewrite_journal(self, lines: Collection[str]) -> None:
        self.journal.rewrite(f"[{','.join(lines)}]")

    def discard(self) -> None:
        with suppress(OSError):
            # A keeper that still has it open must let go of the resources.
            self.rewrite_journal(())
        remove_files(self.journal.path)
        self.close()

    def close(self) -> None:
        self.journal.close()
        self.status.close()


def create_files(
    homes: Iterable[Path], lines: Collection[str], status: KeeperStatus, *, with_credentials: bool
) -> ChannelFiles:
    """In the first of the homes that can hold them."""
    pid, failures = os.getpid(), []
    name = f"{pid}-{PsutilProbe().start_time(pid)}-{new_token()}{JOURNAL}"
    for home in homes:
        for _ in range(_ATTEMPTS_PER_HOME):
            try:
                make_home(home)
                return _create_at(home / name, lines, status, with_credentials)
            except OSError as error:
                remove_files(home / name)
                failure = f"{home.parent} ({error.strerror or error})"
        failures.append(failure)
    raise KeeperError(f"the keeper's files can't be written in {' or in '.join(failures)}")


def _create_at(
    path: Path, lines: Collection[str], status: KeeperStatus, with_credentials: bool
) -> ChannelFiles:
    with ExitStack() as undo:
        status_file = RecordFile(path.with_suffix(STATUS), create=True)
        undo.callback(status_file.close)
        status_file.rewrite(json.dumps(status))
        if with_credentials:
            os.mkfifo(path.with_suffix(CREDENTIALS), 0o600)
        # The journal comes last: a keeper that finds it expects the others.
        created = ChannelFiles(RecordFile(path, create=True), status_file)
        undo.callback(created.journal.close)
        created.rewrite_journal(lines)
        created.reserve(len(lines))
        undo.pop_all()
    wake_keeper(path.parent)
    return created
