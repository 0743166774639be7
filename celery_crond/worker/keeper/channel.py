"""One process's files in one keeper's home."""

import json
import logging
import os
import time
from collections.abc import Collection
from contextlib import ExitStack, suppress
from pathlib import Path

from ...errors import KeeperError, StoreError
from ...locks.host import this_worker
from ...locks.probe import PsutilProbe
from ...logs import log
from ...store.link import Link
from ...tokens import new_token
from ..native import original
from . import files
from .files import Report
from .home import make_home, possible_homes, ring_bell, write_to_pipe
from .launch import Launcher, Orders
from .records import RecordFile

# Set aside before each new hold, so that the holds that exist can always go on to their end. A
# run's ending, with a command's output, is the largest entry.
_JOURNAL_ROOM = 64 * 1024
_REPORT_ROOM, _REPORT_ROOM_PER_HOLD = 4096, 64
_CREDENTIALS_INTERVAL = 1.0


class Channel:
    """`lines` are always the entries of all that the process holds, each as JSON."""

    def __init__(self, link: Link | None, lines: Collection[str]) -> None:
        self._link = link
        self._link_id = link.id if link else "local"
        self._address = link.address_for_keeper() if link else None
        self._launcher = Launcher()
        self._report = Report({}, [])
        self._credentials_due_at = 0.0
        self._is_sending = False
        # Changes since the journal was last written whole.
        self._appended = 0
        self._open_files(lines)

    def maintain(self, lines: Collection[str]) -> bool:
        """Mends the files, and starts a keeper if there is none. Returns whether one is reading."""
        try:
            if not self._are_files_sound():
                self._move(lines)
            # A keeper locks each journal that it reads.
            if self._journal.is_locked_by_another():
                self._launcher.forget_failures()
                return True
            orders = Orders(self._journal.path.parent, this_worker(), self._link_id, self._address)
            self._launcher.ensure_running(orders)
        except OSError as error:
            raise KeeperError(f"the keeper's files can't be used: {error}") from None
        return False

    def make_room(self, lines: Collection[str]) -> None:
        try:
            self._reserve(self._journal, self._report_file, len(lines))
        except OSError:
            self._move(lines)

    def write(self, change: str, lines: Collection[str]) -> None:
        """Appends most changes, so that a change costs the same however much is held."""
        self._appended += 1
        if self._appended < len(lines):
            with suppress(OSError):
                return self._journal.append(f"[{change}]")
        self._appended = 0
        with suppress(OSError):  # `maintain` will find that the journal is not as written.
            self._journal.rewrite(_join(lines))
        return None

    def read_report(self) -> Report:
        with suppress(OSError):
            for record in self._report_file.read_news().records:
                self._report = Report(*record)
        return self._report

    def needs_credentials(self) -> bool:
        """Whether the keeper asks for them, and has not just been sent some."""
        if not (self._link and self._link.providers):
            return False
        return self.read_report().needs_credentials and time.monotonic() > self._credentials_due_at

    def send_credentials_soon(self) -> None:
        """In a thread, as a provider may be slow."""

        def send() -> None:
            try:
                self.send_credentials()
            except StoreError as error:
                template = "The keeper can't log in: {error}"
                log(logging.ERROR, "keeper_failed", template, error=str(error))
                original("time", "sleep")(_CREDENTIALS_INTERVAL)
            finally:
                self._is_sending = False

        if not self._is_sending:
            self._is_sending = True
            original("_thread", "start_new_thread")(send, ())

    def send_credentials(self) -> None:
        """A provider may hold what no other process can have, so only its answers are sent."""
        assert self._link is not None
        line = json.dumps(self._link.fetch_credentials()) + "\n"
        self._credentials_due_at = time.monotonic() + _CREDENTIALS_INTERVAL
        write_to_pipe(self._journal.path.with_suffix(files.CREDENTIALS), line.encode())

    def close(self) -> None:
        self._launcher.close()
        self._journal.close()
        self._report_file.close()

    def _are_files_sound(self) -> bool:
        in_place = self._journal.is_in_place() and self._report_file.is_in_place()
        return in_place and self._journal.is_as_written()

    def _move(self, lines: Collection[str]) -> None:
        self.read_report()  # The new files start from the last that the keeper said.
        old_journal, old_report = self._journal, self._report_file
        self._open_files(lines)
        with suppress(OSError):
            old_journal.rewrite("[]")  # A keeper that still has it open must let go of the holds.
        files.remove_files(old_journal.path)
        old_journal.close()
        old_report.close()

    def _open_files(self, lines: Collection[str]) -> None:
        pid, failures = os.getpid(), []
        name = f"{pid}-{PsutilProbe().start_time(pid)}-{new_token()}{files.JOURNAL}"
        for home in possible_homes(this_worker(), self._link_id):
            try:
                make_home(home)
                return self._create_files(home / name, lines)
            except OSError as error:
                files.remove_files(home / name)
                failures.append(f"{home.parent} ({error.strerror or error})")
        raise KeeperError(f"the keeper's files can't be written in {' or in '.join(failures)}")

    def _create_files(self, path: Path, lines: Collection[str]) -> None:
        with ExitStack() as undo:
            report = RecordFile(path.with_suffix(files.REPORT), create=True)
            undo.callback(report.close)
            report.rewrite(json.dumps(self._report))
            if self._link and self._link.providers:
                os.mkfifo(path.with_suffix(files.CREDENTIALS), 0o600)
            # The journal comes last: a keeper that finds it expects the others.
            journal = RecordFile(path, create=True)
            undo.callback(journal.close)
            journal.rewrite(_join(lines))
            self._reserve(journal, report, len(lines))
            undo.pop_all()
        self._journal, self._report_file, self._appended = journal, report, 0
        ring_bell(path.parent)

    @staticmethod
    def _reserve(journal: RecordFile, report: RecordFile, holds: int) -> None:
        journal.reserve(journal.end + _JOURNAL_ROOM)
        report.reserve(_REPORT_ROOM + holds * _REPORT_ROOM_PER_HOLD)


def _join(lines: Collection[str]) -> str:
    return f"[{','.join(lines)}]"
