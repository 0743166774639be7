"""Reads the keys of an entry that say who hears of its runs. No error quotes a URL."""

import re
from collections.abc import Mapping, Set
from typing import Any
from urllib.parse import urlsplit

from celery_crond.errors import ConfigError
from celery_crond.settings import CHANNEL_NAME
from celery_crond.util.suggest import suggest

LONGEST_PING = 2000


def read_notify(entry: Mapping[str, Any], channels: Set[str]) -> tuple[str, ...] | None:
    """The names of its channels, in lower case. None stands for all."""
    given = entry.get("notify")
    if given is None or given is True:
        return None
    if given is False:
        return ()
    names = [given] if isinstance(given, str) else given
    if not isinstance(names, list | tuple) or not all(map(_is_name, names)):
        raise ConfigError("notify takes False, or names from crond_notify; it never takes a URL")
    wanted = tuple(dict.fromkeys(name.lower() for name in names))
    for name in wanted:
        if channels and name not in channels:
            hint = suggest(name, channels) or f"; it has {', '.join(sorted(channels))}"
            raise ConfigError(f"crond_notify has no channel {name!r}{hint}")
    return wanted


def read_ping(entry: Mapping[str, Any]) -> str | None:
    """An empty one is none, as a variable that only production sets would give."""
    url = entry.get("ping")
    if not url:
        return None
    if not (isinstance(url, str) and _is_web_address(url.strip())):
        raise ConfigError(
            f"ping must be an http:// or https:// URL of at most {LONGEST_PING} characters, "
            "with no login, and with blanks and letters beyond ASCII percent-encoded"
        )
    return url.strip()


def _is_name(name: object) -> bool:
    return isinstance(name, str) and CHANNEL_NAME.fullmatch(name) is not None


def _is_web_address(url: str) -> bool:
    if len(url) > LONGEST_PING or not re.fullmatch(r"(?i)https?://[!-~]+", url):
        return False
    try:
        parts = urlsplit(url)
        return bool(parts.hostname) and parts.username is None and parts.port != 0
    except ValueError:
        return False
