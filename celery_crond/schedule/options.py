"""Checks an entry's `options`, for values with which Celery would fail at each send."""

from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from numbers import Real
from typing import Any

from kombu import Exchange, Queue, compression, serialization
from kombu.exceptions import EncodeError, SerializerNotInstalled
from kombu.utils import json

from celery_crond.errors import ConfigError

# Beat passes these to `apply_async` itself.
_RESERVED = ("args", "kwargs", "name", "producer")
# Beyond this, a time that far from now is no longer a datetime.
_MOST_SECONDS = 10**11


def check_options(options: Mapping[str, Any], *, is_amqp: bool) -> None:
    """Other options are the user's own, and go with the message."""
    for name, value in options.items():
        if name in _RESERVED or not isinstance(name, str):
            raise ConfigError(f"options can't have the key {name!r:.80}")
        # Celery's Redis transport takes any other priority for the default one.
        if not value or name not in _RULES or (name == "priority" and not is_amqp):
            continue
        expected, is_valid = _RULES[name]
        if not is_valid(value):
            hint = "; use its total_seconds()" if isinstance(value, timedelta) else ""
            # Headers may hold a secret.
            found = "" if name == "headers" else f", not {value!r:.80}"
            raise ConfigError(f"the option {name} must be {expected}{found}{hint}")


def _is_a(*types: type) -> Callable[[object], bool]:
    return lambda value: isinstance(value, types)


def _passes(attempt: Callable[[Any], object]) -> Callable[[object], bool]:
    def is_valid(value: object) -> bool:
        try:
            attempt(value)
        except Exception:
            return False
        return True

    return is_valid


def _is_seconds(value: Any) -> bool:
    return isinstance(value, Real) and abs(float(value)) < _MOST_SECONDS


def _is_instant(value: object) -> bool:
    return isinstance(value, datetime) or _passes(datetime.fromisoformat)(value)


def _is_headers(value: object) -> bool:
    return isinstance(value, Mapping) and _passes(json.dumps)(dict(value))


def _is_serializer(name: object) -> bool:
    try:
        serialization.dumps([], name)
    except EncodeError:
        return True  # It exists, and has its own idea of a message.
    except (SerializerNotInstalled, TypeError):
        return False
    return True


def _are_signatures(value: object) -> bool:
    signatures = value if isinstance(value, list | tuple) else [value]
    return all(isinstance(signature, Mapping) and "task" in signature for signature in signatures)


_SECONDS = "a number of seconds"
_RULES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "countdown": (_SECONDS, _is_seconds),
    "time_limit": (_SECONDS, _is_seconds),
    "soft_time_limit": (_SECONDS, _is_seconds),
    "eta": ("a datetime", _is_instant),
    "expires": (
        f"{_SECONDS} or a datetime",
        lambda value: _is_seconds(value) or _is_instant(value),
    ),
    "priority": ("a whole number from 0 to 255", lambda value: value in range(256)),
    "queue": ("a queue's name", _is_a(str, Queue)),
    "exchange": ("an exchange's name", _is_a(str, Exchange)),
    "routing_key": ("text", _is_a(str)),
    "task_id": ("text", _is_a(str)),
    "shadow": ("text", _is_a(str)),
    "headers": ("a dict that can be written as JSON", _is_headers),
    "retry_policy": ("a dict", _is_a(Mapping)),
    "link": ("a signature or a list of them", _are_signatures),
    "link_error": ("a signature or a list of them", _are_signatures),
    "serializer": ("the name of a serializer", _is_serializer),
    "compression": ("the name of a compression method", _passes(compression.get_encoder)),
}
KNOWN_OPTIONS = frozenset(_RULES)
