"""Finds and reads the crontab files that the settings name."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from celery_crond.errors import ConfigError
from celery_crond.settings import Settings

LARGEST_CRONTAB = 10 * 1024 * 1024

# As in cron.d, where `jobs.bak`, `jobs~` and `jobs.dpkg-old` are not read.
_CRONTAB_NAME = re.compile(r"[\w-]+")


class CrontabFile(NamedTuple):
    path: str
    # The file or the folder that the settings name.
    root: str
    has_users: bool
    text: str = ""
    # Why it can't be read.
    error: str | None = None
    is_ignored: bool = False


def read_crontab_files(settings: Settings) -> list[CrontabFile]:
    return [_read(file) for file in _find_files(settings)]


def stat_crontab_files(settings: Settings) -> list[object]:
    """A value that changes when a file is edited, replaced, added or removed. It follows links."""
    marks: list[object] = []
    for file in _find_files(settings):
        if not file.is_ignored:
            marks.append(file)
            with suppress(OSError):
                stat = Path(file.path).stat()
                marks.append((stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    return marks


def _find_files(settings: Settings) -> Iterator[CrontabFile]:
    seen = set()
    for roots, has_users in ((settings.crontabs, False), (settings.system_crontabs, True)):
        for root in (Path(root).expanduser() for root in roots):
            try:
                for path, is_ignored in _list_root(root):
                    if is_ignored or path.resolve() not in seen:
                        yield CrontabFile(str(path), str(root), has_users, is_ignored=is_ignored)
                    if not is_ignored:
                        seen.add(path.resolve())
            except OSError as error:
                yield CrontabFile(str(root), str(root), has_users, error=error.strerror)


def _list_root(root: Path) -> list[tuple[Path, bool]]:
    """Its files, each with whether cron would ignore it."""
    if not root.is_dir():
        return [(root, False)]
    files = sorted(path for path in root.iterdir() if path.is_file() and path.name[0] != ".")
    return [(path, not _CRONTAB_NAME.fullmatch(path.name)) for path in files]


def _read(file: CrontabFile) -> CrontabFile:
    if file.is_ignored or file.error:
        return file
    try:
        return file._replace(text=_read_text(Path(file.path)))
    except (OSError, ConfigError) as error:
        return file._replace(error=str(getattr(error, "strerror", error)))


def _read_text(path: Path) -> str:
    if not path.is_file() or path.stat().st_size > LARGEST_CRONTAB:
        path.stat()  # Raises with the real cause if the file is missing.
        raise ConfigError("a crontab must be a regular file of at most 10 MB")
    # A byte that is not UTF-8 reaches the command unchanged, as under cron.
    text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    if "\0" in text:
        raise ConfigError("this is not UTF-8 text (it may be UTF-16); save it as UTF-8")
    return text
