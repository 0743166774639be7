"""A file of JSON records that one process writes while another reads it, with no lock."""

import json
import os
import struct
import zlib
from pathlib import Path
from typing import Any, NamedTuple

from filelock import lock_descriptor, unlock_descriptor

from celery_crond.util.unpatched import unpatched

# Before each record: the generation of the file's content, and the record's size and checksum.
# The file is never truncated, so these are what tells a whole record from a torn or an old one.
_HEADER = struct.Struct("!III")
_CHUNK = 16 * 1024


class NewRecords(NamedTuple):
    # Whether these records replace all earlier ones.
    is_rewritten: bool
    records: list[Any]


class RecordFile:
    def __init__(self, path: Path, *, create: bool = False) -> None:
        self.path = path
        # Where the last record that this object wrote or read ends.
        self.end = 0
        self._first_header = b""
        self._generation = 0
        self._reserved = 0
        flags = os.O_RDWR | os.O_CREAT | os.O_EXCL if create else os.O_RDWR
        self._descriptor = os.open(path, flags, 0o600)
        self._identity = os.fstat(self._descriptor)

    def reserve(self, size: int) -> None:
        """Makes sure that a write up to there can't meet a full disk. Raises OSError otherwise."""
        while self._reserved < size:
            descriptor = self._open_descriptor()
            self._reserved = os.fstat(descriptor).st_size
            if self._reserved < size:
                os.pwrite(descriptor, bytes(_CHUNK), self._reserved)

    def rewrite(self, text: str) -> None:
        self._generation = (self._generation + 1) % 2**32
        self._first_header = b""
        self._first_header = self._write(text, 0)

    def append(self, text: str) -> None:
        self._write(text, self.end)

    def read_new(self) -> NewRecords:
        """The whole records that this object has not read yet."""
        descriptor = self._open_descriptor()
        first_header = os.pread(descriptor, _HEADER.size, 0)
        is_rewritten = first_header != self._first_header
        offset, records = 0 if is_rewritten else self.end, []
        while data := _read_record(descriptor, offset, first_header):
            records.append(json.loads(data))
            offset += _HEADER.size + len(data)
        if not records:
            return NewRecords(False, [])
        self._first_header, self.end = first_header, offset
        return NewRecords(is_rewritten, records)

    def is_in_place(self) -> bool:
        """Whether its path still leads to this file."""
        try:
            return os.path.samestat(os.stat(self.path), self._identity)
        except OSError:
            return False

    def is_as_written(self) -> bool:
        return os.pread(self._open_descriptor(), _HEADER.size, 0) == self._first_header

    def try_lock(self) -> bool:
        """The lock lasts until this file is closed, or this process ends."""
        return lock_descriptor(self._open_descriptor(), blocking=False)

    def is_locked_by_another(self) -> bool:
        if not self.try_lock():
            return True
        unlock_descriptor(self._descriptor)
        return False

    def close(self) -> None:
        if self._owns_descriptor():
            unpatched("os", "close")(self._descriptor)
        self._descriptor = -1

    def _write(self, text: str, offset: int) -> bytes:
        data = text.encode()
        header = _HEADER.pack(self._generation, len(data), zlib.crc32(data, self._generation))
        self.reserve(offset + len(header) + len(data))
        self.end = offset + os.pwrite(self._open_descriptor(), header + data, offset)
        return header

    def _open_descriptor(self) -> int:
        # Code that closes every descriptor frees this number for a file of its own.
        if not self._owns_descriptor():
            self._descriptor = os.open(self.path, os.O_RDWR)
        return self._descriptor

    def _owns_descriptor(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self._descriptor), self._identity)
        except OSError:
            return False


def _read_record(descriptor: int, offset: int, first_header: bytes) -> bytes | None:
    header = os.pread(descriptor, _HEADER.size, offset)
    if len(header) < _HEADER.size or len(first_header) < _HEADER.size:
        return None
    generation, size, checksum = _HEADER.unpack(header)
    if generation != _HEADER.unpack(first_header)[0] or size > os.fstat(descriptor).st_size:
        return None
    data = os.pread(descriptor, size, offset + _HEADER.size)
    return data if zlib.crc32(data, generation) == checksum else None
