"""The environment of the processes that tests start."""

import os

from .servers import ROOT


def environment(fleet):
    """`fleet` marks the process, and all that it starts, as that fleet's."""
    env = {k: v for k, v in os.environ.items() if not k.startswith(("CELERY_", "CROND_"))}
    env.pop("PYTHONDONTWRITEBYTECODE", None)  # Hundreds of processes import the same code.
    return env | {"FLEET": str(fleet), "C_FORCE_ROOT": "1", "PYTHONPATH": str(ROOT)}
