"""Finds the jobs that may be in trouble, without reading the others. Each search is lazy."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import NamedTuple

from celery_crond.store.store import Store
from celery_crond.util.batches import batches

_PAGE = 1000


class Unserved(NamedTuple):
    # No beat has seen these.
    new: list[str]
    behind: list[str]


def note_held_up(store: Store, jobs: Sequence[str]) -> None:
    store.run("beat/note_held_up", jobs=jobs)


def walk_failing(store: Store) -> Iterator[str]:
    """Those that began to fail last come first."""
    return _walk_down(store, "failing")


def walk_suspects(store: Store, since: int) -> Iterator[str]:
    """The jobs that may have been held up since then. One may come more than once."""
    yield from _walk_down(store, "held_up")
    yield from _walk_due(store, since)
    yield from _walk_waiting(store, since)


def _walk_due(store: Store, before: int) -> Iterator[str]:
    """The jobs that a beat should have looked at before then."""
    for roster in ("added", *_walk_down(store, "rosters")):
        yield from _walk_down(store, f"due:{roster}", highest=before)


def _walk_waiting(store: Store, before: int) -> Iterator[str]:
    """The job of each run that was opened before then, and is not running."""
    cursor = "0"
    while True:
        reply = store.run("admin/find_waiting", cursor=cursor, before=before)
        yield from reply["jobs"]
        if (cursor := reply["cursor"]) == "0":
            return


def find_unserved(store: Store, names: Iterable[str], before: int) -> Unserved:
    """A job is `behind` if its next slot lies before then."""
    found = Unserved([], [])
    for batch in batches(names, _PAGE):
        reply = store.run("admin/find_unserved", jobs=batch, before=before)
        found.new.extend(reply["new"])
        found.behind.extend(reply["behind"])
    return found


def _walk_down(store: Store, key: str, highest: int | None = None) -> Iterator[str]:
    for offset in count(0, _PAGE):
        members = store.run("admin/range", key=key, highest=highest, offset=offset, limit=_PAGE)
        yield from members
        if len(members) < _PAGE:
            return
