"""The files that a predictor was made from, kept so that it can be made again elsewhere."""

from __future__ import annotations

import contextlib
import os
import weakref
from collections.abc import Mapping
from typing import TYPE_CHECKING

from .errors import PreconditionNotMet

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    # An array, since Ray and pickle's protocol 5 pass those on without a copy.
    Contents = NDArray[np.uint8]
    # Size, inode, and time of the last write in nanoseconds.
    Stamp = tuple[int, int, int]

# The smallest files are copied, up to this many bytes in all, and then survive any change.
_COPIED_BYTES = 8 << 20
# The largest are held open, and then survive being deleted or replaced. Any others are reopened.
_OPEN_FILES = 4


def _stamp(descriptor: int) -> Stamp:
    status = os.fstat(descriptor)
    return status.st_size, status.st_ino, status.st_mtime_ns


class SourceFiles:
    """Never gives other contents than the job read."""

    def __init__(self, stamps: Mapping[str, Stamp]) -> None:
        self._stamps = dict(stamps)
        self._copies: dict[str, Contents] = {}
        self._descriptors: dict[str, int] = {}
        paths = sorted(stamps, key=stamps.__getitem__)
        total = 0
        for index, path in enumerate(paths):
            total += stamps[path][0]
            # A file that is gone already matters only if the predictor is pickled.
            with contextlib.suppress(OSError, PreconditionNotMet):
                if total <= _COPIED_BYTES:
                    self._copies[path] = self._read(path)
                elif index >= len(paths) - _OPEN_FILES:
                    self._descriptors[path] = os.open(path, os.O_RDONLY)
                    weakref.finalize(self, os.close, self._descriptors[path])

    def depends_on(self, path: str) -> bool:
        """Whether the file must stay where it is."""
        return path in self._stamps and path not in self._copies and path not in self._descriptors

    def contents(self) -> dict[str, Contents]:
        """By absolute path."""
        return {
            os.path.normpath(path): self._copies[path] if path in self._copies else self._read(path)
            for path in self._stamps
        }

    def _read(self, path: str) -> Contents:
        hint = "Make the predictor again, or pickle it before its files change."
        try:
            held = self._descriptors.get(path)
            descriptor = os.open(path, os.O_RDONLY) if held is None else os.dup(held)
            try:
                contents = _read_unchanged(descriptor, self._stamps[path])
            finally:
                os.close(descriptor)
        except OSError as error:
            raise PreconditionNotMet(
                f"the predictor was made from '{path}', which cannot be read now: {error.strerror}",
                hint,
            ) from error
        if contents is None:
            raise PreconditionNotMet(f"'{path}' has changed since the predictor was made", hint)
        return contents


def _read_unchanged(descriptor: int, stamp: Stamp) -> Contents | None:
    import numpy as np

    contents = np.empty(stamp[0], np.uint8)
    done = 0
    while done < len(contents) and (count := os.preadv(descriptor, [contents[done:].data], done)):
        done += count
    return contents if done == len(contents) and _stamp(descriptor) == stamp else None
