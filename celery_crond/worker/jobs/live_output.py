"""Shows a command's output in the store while it runs, for `crond logs`."""

import os
import re
import threading
from collections.abc import Callable, Sequence

from celery_crond.errors import StoreError
from celery_crond.util.text import mask_output

MOST_SHOWN = 32 * 1024
_INTERVAL = 0.5
_LAST_WRITE_PATIENCE = 1.0
# No secret is longer than this.
_LONGEST_SECRET = 2048
# The start of a URL's login, and the first bytes of a character.
_UNFINISHED = re.compile(rb"(:/?|://\S*|[\xc0-\xff][\x80-\xbf]{0,2})\Z")

# Takes the end of the output, and the number of characters in all of it.
Show = Callable[[str, int], None]


class LiveOutput:
    """A command that is silent, or over in half a second, costs the store nothing."""

    def __init__(self, show: Show, secrets: Sequence[str]) -> None:
        self._show = show
        self._secrets = secrets
        self._lock = threading.Lock()
        self._is_over = threading.Event()
        self._thread: threading.Thread | None = None
        self._unmasked = b""
        self._left_out = 0
        self._text = ""
        self._size = self._shown_size = 0

    def add(self, chunk: bytes) -> None:
        with self._lock:
            unmasked = self._unmasked + chunk
            self._unmasked = unmasked[-MOST_SHOWN - _LONGEST_SECRET :]
            self._left_out += len(unmasked) - len(self._unmasked)
        if self._thread is None:
            # In a thread, so that a slow store holds up neither the command nor its timeout.
            self._thread = threading.Thread(target=self._keep_showing, name="output", daemon=True)
            self._thread.start()

    def close(self) -> None:
        self._is_over.set()
        if self._thread:
            self._thread.join(_LAST_WRITE_PATIENCE)

    def _keep_showing(self) -> None:
        while not self._is_over.wait(_INTERVAL):
            self._show_news(is_last=False)
        if self._shown_size:
            self._show_news(is_last=True)

    def _show_news(self, *, is_last: bool) -> None:
        with self._lock:
            end = len(self._unmasked) if is_last else self._find_safe_end(self._unmasked)
            news, self._unmasked = self._unmasked[:end], self._unmasked[end:]
            left_out, self._left_out = self._left_out, 0
        text = mask_output(news, self._secrets)
        self._size += left_out + len(text)
        if left_out:
            self._text, text = "", text[_LONGEST_SECRET:]  # It may begin in the middle of a secret.
        self._text = (self._text + text)[-MOST_SHOWN:]
        if self._size > self._shown_size:
            try:
                self._show(self._text, self._size)
            except StoreError:
                return
            self._shown_size = self._size

    def _find_safe_end(self, output: bytes) -> int:
        """What follows it could be the start of a secret, and is kept back until that is clear."""
        start = max(len(output) - _LONGEST_SECRET, 0)
        unfinished = _UNFINISHED.search(output, start)
        end = unfinished.start() if unfinished else len(output)
        while (earlier := self._find_secret_across(output, end)) is not None:
            end = earlier
        return end

    def _find_secret_across(self, output: bytes, cut: int) -> int | None:
        """Where a secret begins, or may begin, that a cut there would split."""
        for secret in map(os.fsencode, self._secrets):
            for at in range(max(cut - len(secret) + 1, 0), cut):
                if secret.startswith(output[at : at + len(secret)]):
                    return at
        return None
