"""Pickles a Config's Python passes and rules."""

from __future__ import annotations

import pickle
from typing import Any

from .errors import InvalidArgument, NotFound


def dumps(name: str, functions: Any) -> bytes:
    """With cloudpickle, lambdas and the functions of scripts and notebooks go by value."""
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(functions))
    except (pickle.PickleError, AttributeError, TypeError, RecursionError) as error:
        raise InvalidArgument(
            f"'{name}' cannot be pickled: {error}",
            "Keep locks, open files and the like out of its functions.",
        ) from error


def loads(name: str, data: bytes) -> Any:
    try:
        return pickle.loads(data)
    except (ImportError, AttributeError) as error:
        raise NotFound(
            f"'{name}' needs code that this process lacks: {error}",
            "Install its module here, or pass that to cloudpickle.register_pickle_by_value.",
        ) from error
