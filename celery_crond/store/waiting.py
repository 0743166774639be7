"""Rides out an outage of the store."""

import time
from collections.abc import Callable
from typing import TypeVar

from celery_crond.errors import StoreError, StoreFormatError
from celery_crond.util.logs import Outage

T = TypeVar("T")
_store_outage = Outage("store")


def wait_for_store(step: Callable[[], T]) -> T:
    """Repeats the step until the store answers, for as long as that takes."""
    while True:
        try:
            result = step()
        except StoreFormatError:
            raise
        except StoreError as error:
            time.sleep(_store_outage.failed(error))
        else:
            _store_outage.ended()
            return result
