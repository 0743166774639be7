"""The jobs whose runs may not be starting."""

from collections.abc import Iterator

from celery_crond.control.inventory import Inventory
from celery_crond.store.names import is_indexed
from celery_crond.store.suspects import walk_suspects


def walk_held_up_jobs(inventory: Inventory, since: int) -> Iterator[str]:
    """Each job that has been held up since then is among these, perhaps more than once."""
    store = inventory.store
    if not is_indexed(store):
        yield from inventory.names()
        return
    yield from walk_suspects(store, since)
    yield from inventory.find_unserved(since).behind
