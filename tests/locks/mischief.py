"""What a task may do to the temporary folder, where the keeper's files are."""

import os
import shutil
import tarfile
from pathlib import Path

from celery_crond import locked
from tests.support.tasks import note, work


def temporary_folder():
    """The fleet's own. Never ask `tempfile`, which can fall back on the whole machine's."""
    return Path(os.environ["FLEET"], "tmp")


def _files():
    return [path for path in temporary_folder().rglob("*") if path.is_file()]


def archive():
    with tarfile.open(os.devnull, "w") as tar:
        tar.add(temporary_folder())


def delete_folders():
    for path in temporary_folder().glob("celery-crond-*"):
        shutil.rmtree(path)


def delete_files():
    for path in _files():
        path.unlink()


def overwrite():
    for path in _files():
        path.write_text("garbage")


def fill_disk():
    with open(temporary_folder() / "ballast", "ab", buffering=0) as file:
        try:
            while True:
                file.write(bytes(4096))
        except OSError as error:
            note("full", error=error.strerror)


DEEDS = {
    deed.__name__: deed for deed in (archive, delete_folders, delete_files, overwrite, fill_disk)
}


def add_mischief_task(app):
    @app.task(name="mischief")
    @locked("one", lease=2)
    def mischief(name, how):
        work("nap", 2, early=True)  # Until the lease that it took first is over.
        DEEDS[name]()
        work(how, 3, late=True)
