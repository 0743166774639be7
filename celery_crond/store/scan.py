"""Reads a large key page by page, so that Redis is never held up."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from celery_crond.store.store import Store


class Scan(NamedTuple):
    # A hash's values, or a sorted set's scores.
    values: dict[str, str]
    now: int


def scan(
    store: Store, key: str, *, is_set: bool = False, containing: Sequence[str] | None = None
) -> Scan:
    """With `containing`, only the values that have one of those texts in them."""
    found, cursor = dict[str, str](), "0"
    while True:
        reply = store.run(
            "admin/scan", key=key, cursor=cursor, is_set=is_set, containing=containing
        )
        found.update(pairs(reply["items"]))
        if (cursor := reply["cursor"]) == "0":
            return Scan(found, reply["now"])


def pairs(flat: Sequence[Any]) -> Iterator[tuple[Any, Any]]:
    items = iter(flat)
    return zip(items, items, strict=True)
