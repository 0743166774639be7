"""Keeps a channel's URL out of the log, where Apprise and urllib3 would write parts of it."""

import logging
import re
from contextvars import ContextVar
from typing import Self
from urllib.parse import unquote

from celery_crond.util.text import printable

_LIBRARIES = ("apprise", "urllib3", "requests", "requests_oauthlib", "oauthlib")
_LONGEST_EXPLANATION = 300
# The rest of a network error may quote a request: the system's, TLS's or a mail server's answer.
_SAFE_CAUSE = re.compile(r"\[Errno -?\d+\][\w ]+|\[SSL[\w: ]*\]|timed out|\(\d{3}, b['\"].*")

_active: ContextVar["LibraryLogs | None"] = ContextVar("crond_library_logs", default=None)


class LibraryLogs:
    """Inside it, what those libraries log goes here alone. Other threads log as ever."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._messages: list[str] = []

    def __enter__(self) -> Self:
        # A logger's filters don't apply to its children, and a library may have made new ones.
        for name in list(logging.root.manager.loggerDict):
            if name.partition(".")[0] in _LIBRARIES:
                logging.getLogger(name).addFilter(_divert)
        self._outer = _active.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _active.reset(self._outer)

    def make_debug_logger(self) -> logging.Logger:
        logger = logging.Logger("apprise", logging.DEBUG)
        logger.addFilter(_divert)
        return logger

    def note(self, message: str) -> None:
        self._messages.append(message)

    def explain(self) -> str:
        """What went wrong, without any word of the URL after its scheme."""
        text = "; ".join(message.rstrip(".") for message in dict.fromkeys(self._messages))
        text = re.sub(r"(?<=://)\S+", "***", text)
        after_scheme = self._url.split("://", 1)[-1]
        values = re.sub(r"[?&][\w+:-]+=", " ", after_scheme)
        words = set(re.findall(r"\w+", f"{values} {unquote(values)}"))
        for word in sorted(words, key=len, reverse=True):
            # It stands apart from other letters and digits, and is no HTTP status.
            alone = rf"(?<![^\W_])(?!(?<=error=)\d{{3}}\b){word}(?![^\W_])"
            text = re.sub(alone, "***", text, flags=re.IGNORECASE)
        text = re.sub(r"\*\*\*([^\s\w]?\*\*\*)+", "***", text)
        return printable(text or "Apprise gave no reason")[:_LONGEST_EXPLANATION]


def _divert(record: logging.LogRecord) -> bool:
    if (logs := _active.get()) is None:
        return True
    message = record.getMessage()
    if record.levelno >= logging.WARNING:
        logs.note(message)
    elif message.startswith("Socket Exception: ") and (cause := _SAFE_CAUSE.search(message)):
        logs.note(cause[0])
    return False
