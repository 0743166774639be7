"""Fetches the large programs of the slow tests from conda-forge, into .tools."""

import shutil
import subprocess

from .servers import TOOLS


def from_conda(name, *packages):
    """Returns the folder that has the programs."""
    prefix = TOOLS / name
    if not (prefix / "conda-meta" / "history").exists():
        tool = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
        assert tool, "make test-all needs micromamba, mamba or conda on PATH"
        channel = ("--override-channels", "-c", "conda-forge")
        subprocess.run([tool, "create", "-q", "-y", "-p", prefix, *channel, *packages], check=True)
    return prefix / "bin"
