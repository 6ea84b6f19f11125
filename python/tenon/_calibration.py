"""Calibration data from Python, which is read several times over, a batch at a time."""

from __future__ import annotations

import copy
import os
import tempfile
import weakref
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .errors import InvalidArgument, PreconditionNotMet

if TYPE_CHECKING:
    Batch = Mapping[str, Any]


def _arrays(batch: Batch, index: int) -> dict[str, Any]:
    if not isinstance(batch, Mapping):
        raise InvalidArgument(
            f"calibration batch {index} is a {type(batch).__name__}",
            "Each is a dict of arrays, by the inputs' names.",
        )
    return {str(name): np.asarray(array) for name, array in batch.items()}


def _checksum(arrays: dict[str, Any]) -> int:
    checksum = 0
    for name, array in arrays.items():
        data = repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()
        checksum = zlib.crc32(data, zlib.crc32(f"{name} {array.shape}".encode(), checksum))
    return checksum


class Batches:
    """A list is read where it is. What can be read only once goes to a temporary file first."""

    def __init__(self, data: Batch | Iterable[Batch]) -> None:
        batches = [data] if isinstance(data, Mapping) else data
        if not isinstance(batches, Iterable):
            raise InvalidArgument(
                f"calibration data cannot be {type(data).__name__}",
                "Give a path, a dict of arrays, or an iterable of such dicts.",
            )
        self._listed = batches if isinstance(batches, Sequence) else None
        self._places: list[dict[str, tuple[int, Any, tuple[int, ...]]]] = []
        # Of a list's batches, which their owner may change: as last read, and as they must be.
        self._checksums: dict[int, int] = {}
        self._expected: dict[int, int] = {}
        if self._listed is None:
            self._spool(batches)

    def _spool(self, batches: Iterable[Batch]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        for index, batch in enumerate(batches):
            self._places.append({})
            for name, array in _arrays(batch, index).items():
                if array.dtype.hasobject:
                    raise InvalidArgument(f"'{name}' of calibration batch {index} is no tensor")
                self._places[-1][name] = (self._file.tell(), array.dtype, array.shape)
                self._file.write(array.tobytes())
        self._file.flush()

    def count(self) -> int:
        return len(self._places if self._listed is None else self._listed)

    def read(self, index: int) -> dict[str, Any]:
        if self._listed is not None:
            arrays = _arrays(self._listed[index], index)
            self._checksums[index] = _checksum(arrays)
            return arrays
        arrays = {}
        for name, (offset, dtype, shape) in self._places[index].items():
            array = arrays[name] = np.empty(shape, dtype)
            os.preadv(self._file.fileno(), [array.reshape(-1).view(np.uint8)], offset)
        return arrays

    def as_read(self) -> Batches:
        """The same data, whose `all` raises if it is no longer what has been read so far."""
        if self._listed is None:
            return self
        pinned = copy.copy(self)
        pinned._listed = copy.copy(self._listed) if type(self._listed) is list else self._listed
        pinned._checksums, pinned._expected = {}, dict(self._checksums)
        return pinned

    def all(self) -> list[dict[str, Any]]:
        batches = [self.read(index) for index in range(self.count())]
        for index, checksum in self._expected.items():
            if self._checksums.get(index) != checksum:
                raise PreconditionNotMet(
                    f"calibration batch {index} has changed since the predictor was made",
                    "Give the data as an iterator, which is copied as it is read.",
                )
        return batches
