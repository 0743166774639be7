"""The layers of an app's configuration.

Celery looks a setting up by name alone. Finding a misspelt one takes the keys as they were given.
The keeper imports this module, so it must not import Celery.
"""

from collections.abc import Iterator
from typing import Any


def given_settings(conf: Any, start: str) -> Iterator[tuple[object, str, Any]]:
    """The settings whose names begin with `start`. Of two with one name, the later wins.

    Each is its key as written, its name in lower case and without a prefix, and its value.
    """
    conf.get("timezone")  # Loads a configuration that is still pending.
    prefix = (conf.prefix or "celery_").lower()
    for layer in reversed(conf.maps):
        for key in layer:
            name = str(key).lower().removeprefix(prefix)
            if name.startswith(start):
                yield key, name, layer[key]


def assigned_settings(conf: Any) -> list[tuple[object, Any]]:
    """The keys and values that were set on `app.conf` itself, which is far quicker to read."""
    return list(conf.changes.items())
