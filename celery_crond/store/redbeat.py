"""Reads the keys that RedBeat has left in a Redis."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from redis.exceptions import ResponseError

from celery_crond.store.connection import StoreConnection
from celery_crond.util.batches import batches

_BATCH = 500


class RedBeatRecord(NamedTuple):
    name: str
    # Both are JSON.
    definition: bytes
    meta: bytes | None
    # Whether RedBeat copied it from `beat_schedule`.
    is_static: bool


def count_redbeat_entries(connection: StoreConnection, key_prefix: str) -> int:
    def ask(client: Any) -> int:
        try:
            return int(client.zcard(f"{key_prefix}:schedule"))
        except ResponseError:
            return 0

    return connection.use(ask)


def read_redbeat_records(connection: StoreConnection, key_prefix: str) -> Iterator[RedBeatRecord]:
    index = connection.use(lambda client: dict(client.zscan_iter(f"{key_prefix}:schedule")))
    statics = connection.use(lambda client: client.smembers(f"{key_prefix}:statics"))
    for keys in batches(sorted(index), _BATCH):
        for key, (definition, meta) in zip(
            keys, connection.use(partial(_fetch, keys)), strict=True
        ):
            name = key.removeprefix(key_prefix.encode())
            if definition:  # RedBeat, too, takes a key that has none for a deleted entry.
                yield RedBeatRecord(
                    name.decode(errors="replace"), definition, meta, name in statics
                )


def _fetch(keys: list[bytes], client: Any) -> Any:
    pipeline = client.pipeline(transaction=False)
    for key in keys:
        pipeline.hmget(key, "definition", "meta")
    return pipeline.execute()
