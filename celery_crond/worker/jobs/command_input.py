"""Feeds a command's standard input through a pipe, which needs no folder that can be written."""

import os
import subprocess


class Input:
    """The command reads from `reader`. Call `feed` while it runs, and `close` at the end."""

    def __init__(self, text: str | None) -> None:
        self._unsent = memoryview(os.fsencode(text or ""))
        self.reader = self._writer = subprocess.DEVNULL
        # The ends that are still open in this process.
        self.pipe: set[int] = set()
        if text is not None:
            self.reader, self._writer = os.pipe()
            self.pipe = {self.reader, self._writer}
            os.set_blocking(self._writer, False)

    def feed(self) -> None:
        """Writes as much as the pipe takes now, and ends the input once all is written."""
        if self._writer not in self.pipe:
            return
        try:
            self._unsent = self._unsent[os.write(self._writer, self._unsent) :]
        except BlockingIOError:
            return
        except BrokenPipeError:  # The command wants no more.
            self._unsent = self._unsent[:0]
        if not self._unsent:
            self._close(self._writer)

    def close_reader(self) -> None:
        self._close(self.reader)

    def close(self) -> None:
        self._close(self.reader)
        self._close(self._writer)

    def _close(self, descriptor: int) -> None:
        if descriptor in self.pipe:
            self.pipe.remove(descriptor)
            os.close(descriptor)
