"""Drains a command's output in constant memory: its tail is kept, and all goes to its file."""

import logging
import os
import selectors
import time
from collections.abc import Sequence

from celery_crond.util.logs import log
from celery_crond.util.text import mask_output
from celery_crond.worker.jobs.live_output import LiveOutput, Show
from celery_crond.worker.jobs.side_processes import start_drain

TAIL = 8 * 1024
_CHUNK = 64 * 1024
# A pipe holds no more than this, so the rest is from what the command left running.
_LAST_CHUNKS = 16


class Output:
    def __init__(
        self, path: str | None, secrets: Sequence[str], show: Show | None, longest_tail: int
    ) -> None:
        self._secrets, self._longest_tail = secrets, longest_tail
        # In bytes, of all that the command has printed.
        self.size = 0
        self._live = show and LiveOutput(show, secrets)
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK
        self._file = None if path is None else os.open(os.path.expanduser(path), flags, 0o666)
        if self._file is not None:
            os.set_blocking(self._file, True)
        self._reader, self.writer = os.pipe()
        os.set_blocking(self._reader, False)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._reader, selectors.EVENT_READ)
        self._kept = b""
        self._is_over = self._has_failed = False
        self._has_writer = True

    def close_writer(self) -> None:
        if self._has_writer:
            self._has_writer = False
            os.close(self.writer)

    def drain(self, patience: float) -> None:
        if self._is_over:
            time.sleep(patience / 10)
        elif self._selector.select(patience):
            self._read()

    def close(self) -> None:
        self.close_writer()
        self._selector.close()
        for _ in range(_LAST_CHUNKS):
            if not self._read():
                break
        if self._live:
            self._live.close()
        try:
            if not self._is_over:
                start_drain(self._reader, self._file)
        finally:
            for descriptor in (self._reader, self._file):
                if descriptor is not None:
                    os.close(descriptor)

    def tail(self, size: int = TAIL) -> str:
        return mask_output(self._kept, self._secrets).encode()[-size:].decode(errors="ignore")

    def _read(self) -> bool:
        try:
            chunk = os.read(self._reader, _CHUNK)
        except BlockingIOError:
            return False
        self._is_over = not chunk
        # More than the tail, so that a secret that straddles its start is still seen whole.
        self._kept = (self._kept + chunk)[-self._longest_tail - TAIL :]
        self.size += len(chunk)
        if self._live and chunk:
            self._live.add(chunk)
        try:
            rest = memoryview(chunk)
            while self._file is not None and rest:
                rest = rest[os.write(self._file, rest) :]
        except OSError as error:
            if not self._has_failed:
                template = "A command's output can't be written to its file: {error}"
                log(logging.ERROR, "output_failed", template, error=error.strerror)
            self._has_failed = True
        return bool(chunk)
