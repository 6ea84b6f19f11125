"""A model and all that is to be done with it."""

from __future__ import annotations

import json
import logging
import os
from typing import TYPE_CHECKING, Any

from . import _core
from .errors import InvalidArgument

if TYPE_CHECKING:
    import onnx

    Path = str | os.PathLike[str]
    Model = Path | bytes | onnx.ModelProto

_LOGGER = logging.getLogger("tenon")


def _log(warning: bool, text: bytes) -> None:
    _LOGGER.log(logging.WARNING if warning else logging.INFO, "%s", text.decode(errors="replace"))


def _as_json(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise InvalidArgument(f"a setting cannot be {type(value).__name__}")


class Config(_core.Config):
    """The model is a path, an onnx.ModelProto or its bytes. Keywords are as for `update`.

    Warnings go to the logger "tenon", and so do the stages if that shows INFO by now.
    """

    def __init__(self, model: Model | None = None, **settings: Any) -> None:
        super().__init__()
        self._set_log(_log, _LOGGER.isEnabledFor(logging.INFO))
        if model is not None:
            self.set_model(model)
        self.update(**settings)

    def set_model(self, model: Model) -> None:
        if isinstance(model, str | os.PathLike):
            self._set_path(os.fspath(model))
        elif isinstance(model, bytes):
            self._set_bytes(model)
        elif hasattr(model, "SerializeToString"):
            self._set_bytes(model.SerializeToString())
        else:
            raise InvalidArgument(
                f"a model is a path or an onnx.ModelProto, not {type(model).__name__}"
            )

    def update(self, pipeline: Path | None = None, **settings: Any) -> None:
        """Applies a pipeline file, and then keywords that are that format's keys.

        config.update(target="cpu", shape={"x": ["batch", 3, 224, 224]}, threads=2)
        """
        if pipeline is not None:
            self._load_pipeline(os.fspath(pipeline))
        self._apply(json.dumps(settings, default=_as_json))
