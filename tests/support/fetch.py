"""Fetches what only some tests need into .tools: programs, and libraries."""

import shutil
import subprocess
import sys

from filelock import FileLock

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


def from_pip(*pins):
    """Returns a folder for PYTHONPATH, so that these libraries reach only the test that asks."""
    folder = TOOLS / "libraries" / f"{sys.implementation.cache_tag}-{'-'.join(pins)}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (folder / "complete").exists():
            pip = [sys.executable, "-m", "pip", "install", "-q", "--no-compile", "--upgrade"]
            subprocess.run([*pip, "--target", folder, *pins], check=True)
            (folder / "complete").touch()
    return folder


def from_debian(package):
    """Returns the folder into which it is unpacked. That needs no root, and starts no service."""
    root = TOOLS / f"debian-{package}"
    if not (root / "usr").exists():
        (root / "lists" / "partial").mkdir(parents=True, exist_ok=True)
        own = [f"Dir::State::Lists={root}/lists", f"Dir::Cache={root}", "Debug::NoLocking=1"]
        apt = ["apt-get", "-qq", *(f"-o{option}" for option in own)]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "download", package], cwd=root, check=True)
        subprocess.run(["dpkg", "-x", *root.glob("*.deb"), root], check=True)
        shutil.rmtree(root / "lists")
    return root
