"""Signs a shell command, so that write access to the broker or the store is not a shell."""

import hmac
import json
import os
import secrets
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta, tzinfo
from typing import Any

from celery_crond.errors import ConfigError, JobRefused
from celery_crond.util.times import DAY, name_zone

# What a signature is for is signed too, so that a stored job can't be sent as a message.
MESSAGE = "message"
STORED_JOB = "stored job"


def sign(key: bytes | None, purpose: str, content: Mapping[str, Any]) -> dict[str, str]:
    if key is None:
        raise ConfigError(
            "a shell command that no configuration declares must be signed: set "
            "crond_signing_key to the same secret here, on the beats and on the workers"
        )
    text = to_json(content)
    return {"signed": text, "signature": _signature(key, purpose, text)}


def sign_message(
    key: bytes | None, entry: Mapping[str, Any], expires: int, **context: Any
) -> dict[str, str]:
    content = {"entry": entry, "expires": expires, "nonce": secrets.token_hex(16), **context}
    return sign(key, MESSAGE, content)


def sign_for_run(
    key: bytes | None, entry: Mapping[str, Any], run: Sequence[str], now: int
) -> dict[str, str]:
    """`run` is the path of its ticket."""
    return sign_message(key, entry, now + DAY, run=run)


def verify(key: bytes | None, purpose: str, envelope: object) -> dict[str, Any]:
    if key is None:
        raise JobRefused("the command is signed, but crond_signing_key is not set here")
    text, signature = (
        envelope.get(part) if isinstance(envelope, Mapping) else None
        for part in ("signed", "signature")
    )
    if not (isinstance(text, str) and isinstance(signature, str)):
        raise JobRefused("the command is not signed")
    if not (signature.isascii() and hmac.compare_digest(_signature(key, purpose, text), signature)):
        raise JobRefused("the command's signature is wrong")
    return dict(json.loads(text))


def to_json(content: Mapping[str, Any]) -> str:
    try:
        return json.dumps(content, default=to_plain, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise ConfigError(f"it can't be written as JSON: {error}") from None


def to_plain(value: object) -> object:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, tzinfo):
        return name_zone(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"JSON has no {type(value).__name__}")


def _signature(key: bytes, purpose: str, text: str) -> str:
    message = f"celery-crond {purpose}\n{text}".encode(errors="surrogatepass")
    return hmac.new(key, message, "sha256").hexdigest()
