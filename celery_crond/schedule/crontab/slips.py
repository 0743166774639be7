"""Notices what is valid in a crontab, and is most likely not what its writer meant."""

import re
from collections.abc import Iterator

from celery_crond.schedule.crontab.options import OPTIONS

_TIME_FIELD = re.compile(r"(?i)((\d+|sun|mon|tue|wed|thu|fri|sat)[,/-]?)++\s+\S")
_AN_OPTION = rf"[\s:]*({'|'.join(OPTIONS)})="
_ALMOST_OPTIONS = re.compile(rf"(?i)#+\s*(celery.)?crond?{_AN_OPTION}")
_TRAILING_OPTIONS = re.compile(rf"(?i)\s#\s*crond{_AN_OPTION}")


def looks_like_options(comment: str) -> bool:
    return _ALMOST_OPTIONS.match(comment) is not None


def find_slips(after_fields: str, command: str, *, has_input: bool) -> Iterator[str]:
    if _TIME_FIELD.match(after_fields):
        yield "what follows the five time fields looks like a sixth, and is not one"
    if has_input and _seems_cut_short(command):
        yield "the command ends at its first %, and the rest is its input; write \\% for the sign"
    if _TRAILING_OPTIONS.search(command):
        yield "a `# crond:` comment counts only on a line of its own, above its job"


def _seems_cut_short(command: str) -> bool:
    """As by the `%` of `date +%F`, of a format in quotes, or of a URL."""
    has_open_quote = any(command.count(quote) % 2 for quote in "'\"`")
    last_word = command.rpartition(" ")[2]
    has_open_bracket = command.count("(") > command.count(")")
    return has_open_quote or has_open_bracket or last_word.startswith("+") or "://" in last_word
