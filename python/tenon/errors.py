"""One exception class for each of the twelve categories."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._core import Verified


class Error(Exception):
    """Every failure of tenon's. Each direct subclass is a category."""

    def __init__(self, summary: str, hint: str = "") -> None:
        super().__init__(summary, hint)
        self.summary = summary
        self.hint = hint

    @property
    def category(self) -> str:
        # Not the class's own name, since Ray raises a worker's error as a subclass that it makes.
        kinds = (kind for kind in type(self).__mro__ if Error in kind.__bases__)
        return next(kinds, Error).__name__

    def __str__(self) -> str:
        return f"({self.category}) {self.summary}" + (
            f"\n  [Hint: {self.hint}]" if self.hint else ""
        )


class InvalidArgument(Error, ValueError):
    """A bad value, shape, type or file."""


class NotFound(Error, LookupError):
    """Something asked for does not exist."""


class OutOfRange(Error, IndexError):
    """An index past the valid range."""


class AlreadyExists(Error):
    """The thing being created is there already."""


class ResourceExhausted(Error):
    """Memory, disk or a stated limit has run out."""


class PreconditionNotMet(Error):
    """The current state does not allow the call."""


class OutputsChanged(PreconditionNotMet):
    """A job was verified, and failed. `pass_name` is empty if only its end result was checked."""

    def __init__(
        self, summary: str, hint: str = "", pass_name: str = "", findings: Verified | None = None
    ) -> None:
        super().__init__(summary, hint)
        self.pass_name = pass_name
        self.findings = findings


class PermissionDenied(Error):
    """The caller may not do this."""


class ExecutionTimeout(Error):
    """A time or step budget passed first."""


class Unimplemented(Error, NotImplementedError):
    """The feature is missing."""


class Unavailable(Error):
    """Cannot be had now, such as a device."""


class Fatal(Error):
    """One of tenon's own invariants is broken."""


class External(Error):
    """A third-party library failed."""
