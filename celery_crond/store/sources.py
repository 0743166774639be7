"""What the store keeps about sources: whether they can be read, and the runs to tell them of."""

import socket
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from celery_crond.store.records import SourceRecord, read_record
from celery_crond.store.scan import pairs, scan
from celery_crond.store.store import Store
from celery_crond.util.batches import batches

_BATCH = 250


class SentRuns(NamedTuple):
    """A job's runs since its source was last told."""

    job: str
    last_slot: int
    # It is 0 if the store has lost the number.
    number: int


def note_source_read(store: Store, source: str, beat: str, problems: Sequence[str]) -> None:
    """`problems` are those of entries that could not be stored at all."""
    store.run("source/note_status", source=source, beat=beat, problems=problems)


def note_source_failed(store: Store, source: str, beat: str, error: str, grace: int) -> None:
    """It is not recorded if another beat has read the source within `grace`."""
    host = socket.gethostname()
    store.run("source/note_status", source=source, beat=beat, error=error, host=host, grace=grace)


def read_sources(store: Store) -> dict[str, SourceRecord]:
    return {name: read_record(text) for name, text in sorted(scan(store, "sources").values.items())}


def take_unreported(store: Store, source: str) -> Iterator[list[SentRuns]]:
    """Asking for a further batch confirms the last. Until then, any beat may get that again."""
    flat: Sequence[str] = ()
    while flat := store.run("source/take_unreported", source=source, limit=_BATCH, confirmed=flat):
        yield [SentRuns(job, *map(int, text.split())) for job, text in pairs(flat)]


def report_again(store: Store, source: str, one_offs: Mapping[str, int]) -> None:
    """`one_offs` has the time of each. Those that were sent are reported as if just now."""
    for batch in batches(one_offs.items(), _BATCH):
        store.run("source/report_again", source=source, one_offs=batch)


def drop_some_jobs(store: Store, source: str) -> bool:
    """Returns whether that was the end of the source."""
    return bool(store.run("source/drop", source=source, limit=_BATCH))
