"""Reads the texts by which people know a job: its name, its description and its tags."""

from collections.abc import Mapping
from typing import Any

from celery_crond.errors import ConfigError

LONGEST_NAME = 1000
LONGEST_DESCRIPTION = 10_000
LONGEST_TAG = 100
MOST_TAGS = 100


def read_name(name: object, what: str, longest: int = LONGEST_NAME) -> str:
    if not isinstance(name, str) or not name.strip() or len(name) > longest:
        raise ConfigError(f"{what} is text of 1 to {longest} characters")
    if not name.isascii() and name.encode(errors="replace").decode() != name:
        raise ConfigError(f"{what} must be valid Unicode")
    return name


def read_description(entry: Mapping[str, Any]) -> str | None:
    text = entry.get("description")
    if text is None or (isinstance(text, str) and not text.strip()):
        return None
    return read_name(text, "description", LONGEST_DESCRIPTION).strip()


def read_tags(entry: Mapping[str, Any]) -> tuple[str, ...]:
    if not (tags := entry.get("tags")):
        return ()
    if not isinstance(tags, list | tuple) or len(tags) > MOST_TAGS:
        raise ConfigError(f"tags must be a list of at most {MOST_TAGS} words, such as ['billing']")
    return tuple(dict.fromkeys(read_name(tag, "a tag", LONGEST_TAG) for tag in tags))
