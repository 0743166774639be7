"""Reads `MAILTO` and `MAILFROM`."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

MOST_RECIPIENTS = 100

# A user's name, with or without a domain.
_ADDRESS = re.compile(r"\w[\w.+=%'-]{0,63}(@[A-Za-z0-9][A-Za-z0-9.-]{0,252})?", re.ASCII)


class MailTo(NamedTuple):
    recipients: tuple[str, ...]
    # Empty without `MAILFROM`.
    sender: str
    # cronie's `-n` in front of a command.
    is_only_for_failures: bool


def read_mail_to(settings: Mapping[str, str], *, is_only_for_failures: bool) -> MailTo | None:
    """From the settings above a line."""
    recipients, _ = split_addresses(settings.get("MAILTO", ""))
    senders, _ = split_addresses(settings.get("MAILFROM", ""))
    sender = senders[0] if senders else ""
    return MailTo(tuple(recipients), sender, is_only_for_failures) if recipients else None


@lru_cache(maxsize=256)
def split_addresses(value: str) -> tuple[list[str], list[str]]:
    """Gives those that can be used, and the others."""
    words = list(dict.fromkeys(re.findall(r"[^\s,]+", value)))
    usable = [word for word in words if _ADDRESS.fullmatch(word)][:MOST_RECIPIENTS]
    return usable, [word for word in words if word not in usable]
