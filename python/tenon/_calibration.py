"""Calibration data from Python, which is read several times over, a batch at a time."""

from __future__ import annotations

import os
import tempfile
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .errors import InvalidArgument

if TYPE_CHECKING:
    Batch = Mapping[str, Any]


def _arrays(batch: Batch, index: int) -> dict[str, Any]:
    if not isinstance(batch, Mapping):
        raise InvalidArgument(
            f"calibration batch {index} is a {type(batch).__name__}",
            "Each is a dict of arrays, by the inputs' names.",
        )
    return {str(name): np.asarray(array) for name, array in batch.items()}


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
            return _arrays(self._listed[index], index)
        arrays = {}
        for name, (offset, dtype, shape) in self._places[index].items():
            array = arrays[name] = np.empty(shape, dtype)
            os.preadv(self._file.fileno(), [array.reshape(-1).view(np.uint8)], offset)
        return arrays
