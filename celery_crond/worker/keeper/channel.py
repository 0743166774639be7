"""How one process talks to the keeper of one store, and gets new files when its own are lost."""

import json
import logging
import time
from collections.abc import Collection
from contextlib import suppress

from celery_crond.errors import KeeperError, StoreError
from celery_crond.locks.host import this_worker
from celery_crond.store.connection import StoreConnection
from celery_crond.util.logs import log
from celery_crond.util.unpatched import unpatched
from celery_crond.worker.keeper.channel_files import ChannelFiles, create_files
from celery_crond.worker.keeper.home import possible_homes, write_to_pipe
from celery_crond.worker.keeper.launch import KeeperConfig, Launcher
from celery_crond.worker.keeper.protocol import CREDENTIALS, KeeperStatus

_CREDENTIALS_INTERVAL = 1.0


class Channel:
    """`lines` are always the entries of all of the process's resources, each as JSON."""

    def __init__(self, connection: StoreConnection | None, lines: Collection[str]) -> None:
        self._connection = connection
        self._connection_id = connection.id if connection else "local"
        self._address = connection.address_for_keeper() if connection else None
        self._launcher = Launcher()
        self._status = KeeperStatus({}, [], {})
        self._credentials_due_at = 0.0
        self._is_sending = False
        # Changes since the journal was last written whole.
        self._appended = 0
        self._files = self._create_files(lines)
        # Empty files in the home that the process will move to. A keeper that reads them is ready.
        self._trial_files: ChannelFiles | None = None

    def maintain(self, lines: Collection[str], *, needs_room: bool = False) -> bool:
        """Mends the files, and starts a keeper if there is none.

        Returns whether one is reading, and with `needs_room`, whether one more resource fits.
        """
        try:
            if not self._are_files_usable(lines, needs_room):
                # A keeper's start can take longer than a lease, so the old one goes on until then.
                relies_on_old_keeper = bool(lines) and self._files.are_read_by_a_keeper()
                if relies_on_old_keeper and not self._is_next_keeper_ready():
                    return False
                self._move(lines)
            return self._ensure_keeper(self._files)
        except FileNotFoundError:
            return False  # They were deleted just now, and the next call mends them.
        except OSError as error:
            raise KeeperError(f"the keeper's files can't be used: {error}") from None

    def write(self, change: str, lines: Collection[str]) -> None:
        """Appends most changes, so that a change costs the same however many there are."""
        self._appended += 1
        if self._appended < len(lines):
            with suppress(OSError):
                return self._files.journal.append(f"[{change}]")
        self._appended = 0
        with suppress(OSError):  # `maintain` will find that the journal is not as written.
            self._files.rewrite_journal(lines)
        return None

    def read_status(self) -> KeeperStatus:
        with suppress(OSError):
            for record in self._files.status.read_new().records:
                self._status = KeeperStatus(*record)
        return self._status

    def needs_credentials(self) -> bool:
        """Whether the keeper asks for them, and has not just been sent some."""
        if not (self._connection and self._connection.providers):
            return False
        return self.read_status().needs_credentials and time.monotonic() > self._credentials_due_at

    def send_credentials_soon(self) -> None:
        """In a thread, as a provider may be slow."""

        def send() -> None:
            try:
                self.send_credentials()
            except StoreError as error:
                template = "The keeper can't log in: {error}"
                log(logging.ERROR, "keeper_failed", template, error=str(error))
                unpatched("time", "sleep")(_CREDENTIALS_INTERVAL)
            finally:
                self._is_sending = False

        if not self._is_sending:
            self._is_sending = True
            unpatched("_thread", "start_new_thread")(send, ())

    def send_credentials(self) -> None:
        """A provider may hold what no other process can have, so only its answers are sent."""
        assert self._connection is not None
        line = json.dumps(self._connection.fetch_credentials()) + "\n"
        self._credentials_due_at = time.monotonic() + _CREDENTIALS_INTERVAL
        write_to_pipe(self._files.journal.path.with_suffix(CREDENTIALS), line.encode())

    def close(self) -> None:
        self._launcher.close()
        self._files.close()
        if self._trial_files:
            self._trial_files.close()

    def _are_files_usable(self, lines: Collection[str], needs_room: bool) -> bool:
        if not self._files.are_sound():
            return False
        if needs_room:
            try:
                self._files.reserve(len(lines))
            except OSError:
                return False
        return True

    def _ensure_keeper(self, channel_files: ChannelFiles) -> bool:
        """Returns whether one is reading them already, which its lock on the journal shows."""
        if channel_files.journal.is_locked_by_another():
            self._launcher.forget_failures()
            return True
        config = KeeperConfig(channel_files.home, this_worker(), self._connection_id, self._address)
        self._launcher.ensure_running(config)
        return False

    def _is_next_keeper_ready(self) -> bool:
        if self._trial_files is None or not self._trial_files.are_sound():
            self._discard_trial_files()
            self._trial_files = self._create_files(())
        if self._trial_files.home == self._files.home:
            # The old keeper rebuilds its own home, so no other is started.
            return self._trial_files.are_read_by_a_keeper()
        return self._ensure_keeper(self._trial_files)

    def _discard_trial_files(self) -> None:
        if self._trial_files:
            self._trial_files.discard()
            self._trial_files = None

    def _move(self, lines: Collection[str]) -> None:
        self._discard_trial_files()
        self.read_status()  # The new files start from the last that the keeper said.
        old_files, self._files = self._files, self._create_files(lines)
        self._appended = 0
        old_files.discard()

    def _create_files(self, lines: Collection[str]) -> ChannelFiles:
        homes = possible_homes(this_worker(), self._connection_id)
        has_providers = bool(self._connection and self._connection.providers)
        return create_files(homes, lines, self._status, with_credentials=has_providers)
