"""Finds the jobs that may be in trouble, without reading the others. Each search is lazy."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from celery_crond.schedule.progress import CLAIM_TTL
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
    """Those that began to fail last come first. One may come more than once."""
    return _walk_down(store, "failing")


def walk_suspects(store: Store, since: int) -> Iterator[str]:
    """The jobs that may have been held up since then. One may come more than once."""
    yield from _walk_down(store, "held_up")
    yield from _walk_due(store, since)
    yield from _walk_waiting(store, since)


def _walk_due(store: Store, before: int) -> Iterator[str]:
    """The jobs with a slot from before then that no beat has sent."""
    for roster in ("added", *_walk_down(store, "rosters")):
        # A job that a beat has taken is hidden for so long, even if the beat gets no further.
        due = _walk_down(store, f"due:{roster}", within=CLAIM_TTL)
        for batch in batches(due, _PAGE):
            yield from find_unserved(store, batch, before).behind


def _walk_waiting(store: Store, before: int) -> Iterator[str]:
    """The job of each run that was opened before then, and is not running."""
    cursor = "0"
    while True:
        reply = store.run("admin/find_waiting", cursor=cursor, before=before)
        yield from reply["jobs"]
        if (cursor := reply["cursor"]) == "0":
            return


def find_unserved(store: Store, names: Iterable[str], before: int) -> Unserved:
    """A job is `behind` if its oldest unsent slot lies before then."""
    found = Unserved([], [])
    for batch in batches(names, _PAGE):
        reply = store.run("admin/find_unserved", jobs=batch, before=before)
        found.new.extend(reply["new"])
        found.behind.extend(reply["behind"])
    return found


def walk_ahead(store: Store, after: int) -> Iterator[str]:
    """The jobs whose checkpoint is later than that, because the store's clock was set back.

    No index has them. But such a clock leaves its mark on all that happened in the time that it
    took back, so the search ends after one page unless that, or the newest event, shows it.
    """
    reply = store.run("admin/find_ahead", cursor="0", after=after)
    if not reply["jobs"] and not reply["has_later_event"]:
        return
    yield from reply["jobs"]
    while reply["cursor"] != "0":
        reply = store.run("admin/find_ahead", cursor=reply["cursor"], after=after)
        yield from reply["jobs"]


def _walk_down(store: Store, key: str, within: int | None = None) -> Iterator[str]:
    """With `within`, only the members whose score is at most that long after now."""
    left = None
    while left != 0:
        reply = store.run("admin/range", key=key, within=within, left=left, limit=_PAGE)
        yield from reply["members"]
        left = reply["left"]
