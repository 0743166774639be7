"""Digests of Python values that are the same in every process, which `repr` and `hash` are not.

They name locks, jobs and timings in the store, so a value's digest must not change in a release.
"""

import dataclasses
import hashlib
import json
import logging
import os
import threading
from collections.abc import Callable, Mapping, Set
from datetime import date, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from types import ModuleType
from uuid import UUID
from zoneinfo import ZoneInfo

_PRINTS_STABLY = (Decimal, UUID, PurePath, timedelta, bytes, range, ZoneInfo, timezone)
_OF_THE_PROCESS = (logging.Logger, logging.LoggerAdapter, threading.Thread, type(os.environ))
_DEEPEST_OBJECT = 4


def digest(text: str, size: int = 8) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=size).hexdigest()


def exact_digest(value: object) -> str:
    """Differs for different values. Raises TypeError for one that has no stable encoding."""

    def refuse(unknown: object) -> object:
        raise TypeError(f"a {type(unknown).__name__} has no stable encoding")

    return digest(json.dumps(_plain(value, refuse)), size=12)


def approximate_digest(value: object) -> str:
    """Takes any value: a function counts as its name, an object as its class and attributes."""

    def outline(unknown: object, depth: int = 0) -> object:
        if hasattr(unknown, "__qualname__"):
            return qualified_name(unknown)
        if isinstance(unknown, ModuleType):
            return unknown.__name__
        attributes = {}
        if depth < _DEEPEST_OBJECT and not _belongs_to_process(unknown):
            known = getattr(unknown, "__dict__", {})
            attributes = {name: known[name] for name in known if not is_cached(unknown, name)}
        return [qualified_name(type(unknown)), _plain(attributes, lambda v: outline(v, depth + 1))]

    return digest(json.dumps(_plain(value, outline)))


def is_cached(owner: object, name: str) -> bool:
    """Whether the attribute is there only because something has asked for it."""
    return "cached_property" in type(getattr(type(owner), name, None)).__name__


def _belongs_to_process(value: object) -> bool:
    """An app, a connection or a logger is no part of what the object that keeps it means."""
    # Django's settings keep each value that was read.
    is_lazy = any(kind.__name__ == "LazyObject" for kind in type(value).__mro__)
    return is_lazy or isinstance(value, _OF_THE_PROCESS) or hasattr(value, "close")


def qualified_name(named: object) -> str:
    name = getattr(named, "__qualname__", type(named).__qualname__)
    return f"{getattr(named, '__module__', '')}.{name}"


def _plain(value: object, other: Callable[[object], object]) -> object:
    if isinstance(value, Enum):
        return _plain(value.value, other)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        return [_plain(item, other) for item in value]
    if isinstance(value, Mapping) and value is not os.environ:
        # A JSON message turns number keys into text; a direct call must name the same lock.
        pairs = ([str(_plain(k, other)), _plain(v, other)] for k, v in value.items())
        return {"map": sorted(pairs, key=json.dumps)}
    if isinstance(value, Set):
        return {"set": sorted((_plain(item, other) for item in value), key=json.dumps)}
    if isinstance(value, date | time):
        return {"time": value.isoformat()}
    if isinstance(value, _PRINTS_STABLY):
        return {type(value).__name__: str(value)}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return [type(value).__qualname__, _plain(fields, other)]
    if hasattr(type(value), "model_dump"):  # A pydantic model, as its message has it.
        return _plain(value.model_dump(mode="json"), other)  # type: ignore[attr-defined]
    return other(value)
