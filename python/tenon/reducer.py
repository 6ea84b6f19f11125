"""Shrinks a model for as long as a check fails on it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from . import _core
from .config import Config, _arrays, path_text
from .errors import InvalidArgument

if TYPE_CHECKING:
    from .config import Model, Path


def _failure(check: Callable[[str], object], path: str) -> str | None:
    try:
        check(path)
    except Exception as error:
        return f"{type(error).__name__}: {error}".encode(errors="replace").decode()
    return None


def reduce(
    model: Model,
    check: str | Callable[[str], object],
    output: Path,
    *,
    match: str = "",
    timeout: int = 0,
    replace_weights: bool = False,
    data: Path | Mapping[str, Any] | None = None,
    weights: Path | None = None,
) -> _core.Reduced:
    """Writes the smallest model on which `check` fails as it does on this one.

    The check is a shell command, or a function that takes a model's path and fails by raising.
    The keywords are the flags of `tenon reduce`.
    """
    if callable(check) and timeout:
        raise InvalidArgument("only a command can be stopped, so a function takes no `timeout`")
    if not callable(check) and not isinstance(check, str):
        raise InvalidArgument(f"a check is a command or a function, not {type(check).__name__}")
    config = Config(model) if weights is None else Config(model, weights=weights)
    return _core.reduce(
        config,
        check if isinstance(check, str) else lambda path: _failure(check, path),
        path_text(output),
        match,
        timeout,
        replace_weights,
        None if data is None else _arrays(data),
    )
