"""The names of the jobs that have a state, in alphabetical order."""

from collections.abc import Iterator

from celery_crond.store.reading import read_states
from celery_crond.store.store import Store

_PAGE = 1000


def sort_key(name: str) -> bytes:
    """The name in lower case. If that changes it, a NUL and the name itself follow."""
    exact = name.encode(errors="surrogateescape")
    return exact if exact == exact.lower() else exact.lower() + b"\0" + exact


def walk_names(store: Store) -> Iterator[str]:
    """It reads no further than its caller does, unless the index is still being built."""
    reply = store.run("admin/names", limit=_PAGE)
    if not reply["is_complete"]:
        yield from sorted(read_states(store), key=sort_key)
        return
    while keys := reply["keys"]:
        yield from map(_name_of, keys)
        if len(keys) < _PAGE:
            return
        reply = store.run("admin/names", limit=_PAGE, after=keys[-1])


def count_names(store: Store) -> int:
    return int(store.run("admin/names", limit=0)["total"])


def is_indexed(store: Store) -> bool:
    """False until a beat has taken in all the jobs that release 0.1.0 has stored."""
    return bool(store.run("admin/names", limit=0)["is_complete"])


def _name_of(key: str) -> str:
    exact = key.encode(errors="surrogateescape")
    return key if exact == exact.lower() else key[len(key) // 2 + 1 :]
