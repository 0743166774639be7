"""Reads a `# crond:` comment, which gives entry keys to the line below it."""

import re
import shlex
from collections.abc import Callable, Mapping
from typing import Any

from celery_crond.errors import ConfigError
from celery_crond.util.suggest import suggest

OPTIONS_COMMENT = re.compile(r"#\s*crond\s*:", re.IGNORECASE)
LONGEST_COMMENT = 20_000

_YES_OR_NO = {
    **dict.fromkeys(("yes", "true", "on", "1"), True),
    **dict.fromkeys(("no", "false", "off", "0"), False),
}


def _yes_or_no(text: str) -> bool:
    if text.lower() not in _YES_OR_NO:
        raise ConfigError(f"takes yes or no, not {text!r:.80}")
    return _YES_OR_NO[text.lower()]


def _whole_number(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise ConfigError(f"takes a whole number, not {text!r:.80}")
    return int(text)


def _list(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _yes_no_or_name(text: str) -> bool | str:
    return _YES_OR_NO.get(text.lower(), text)


def _yes_no_or_list(text: str) -> bool | list[str]:
    return _YES_OR_NO.get(text.lower(), _list(text))


# How the text of each key becomes its value. `read_entry` then checks that, as it does any entry's.
OPTIONS: dict[str, Callable[[str], object]] = {
    "name": str,
    "description": str,
    "tags": _list,
    "enabled": _yes_or_no,
    "each_host": _yes_or_no,
    "queue": str,
    "timeout": str,
    "retries": _whole_number,
    "retry_delay": str,
    "lock": _yes_no_or_name,
    "on_busy": str.lower,
    "schedule": str,
    "timezone": str,
    "start": str,
    "end": str,
    "exclude": _list,
    "jitter": str,
    "catch_up": str,
    "catch_up_window": str,
    "catch_up_limit": _whole_number,
    "output": str,
    "cwd": str,
    "user": str,
    "notify": _yes_no_or_list,
    "ping": str,
}


def read_options(text: str, earlier: Mapping[str, Any]) -> dict[str, Any]:
    """`text` follows the colon. Gives its options, with those of the comments just before it."""
    options = dict(earlier)
    for word in _split_words(text):
        key, equals, value = word.partition("=")
        key = key.lower().replace("-", "_")
        if key not in OPTIONS and not equals:
            raise ConfigError("write each option as KEY=VALUE, and a value with blanks in quotes")
        if key not in OPTIONS:
            hint = suggest(key, OPTIONS) or f"; the keys are {', '.join(OPTIONS)}"
            raise ConfigError(f"`# crond:` has no key {key!r:.40}{hint}")
        if not (equals and value):
            raise ConfigError(f"{key} has no value: write {key}=VALUE, with no blank beside the =")
        if value.endswith(",") and key != "description":
            raise ConfigError(f"the value of {key} ends with a comma; only blanks part options")
        if key in options:
            raise ConfigError(f"{key} is given twice")
        try:
            options[key] = OPTIONS[key](value)
        except ConfigError as error:
            raise ConfigError(f"{key} {error}") from None
    return options


def add_options(entry: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """A comment has plain keys for what an entry has inside `options` and `lock`."""
    merged = {**entry, **options}
    if queue := merged.pop("queue", None):
        merged["options"] = {"queue": queue}
    if isinstance(merged.get("lock"), str):
        merged["lock"] = {"name": merged["lock"]}
    if on_busy := merged.pop("on_busy", None):
        lock = merged.get("lock", True)
        if lock is False:
            raise ConfigError("on_busy needs a lock, and the line has lock=no")
        merged["lock"] = {"on_busy": on_busy} if lock is True else {**lock, "on_busy": on_busy}
    return merged


def _split_words(text: str) -> list[str]:
    if len(text) > LONGEST_COMMENT:
        raise ConfigError(f"a `# crond:` comment has at most {LONGEST_COMMENT} characters")
    try:
        return shlex.split(text)
    except ValueError as error:
        raise ConfigError(f"the `# crond:` comment can't be read: {str(error).lower()}") from None
