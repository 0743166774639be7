"""The system's own threads, locks and calls, also where gevent has replaced Python's."""

import sys
from importlib import import_module
from typing import Any


def unpatched(module: str, name: str) -> Any:
    """The standard library's own function of that name."""
    if monkey := sys.modules.get("gevent.monkey"):
        return monkey.get_original(module, name)
    return getattr(import_module(module), name)


def uses_gevent() -> bool:
    monkey = sys.modules.get("gevent.monkey")
    return bool(monkey and monkey.is_anything_patched())
