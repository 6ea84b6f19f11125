"""A model and all that is to be done with it."""

from __future__ import annotations

import json
import logging
import os
import re
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

from . import _core
from .errors import InvalidArgument, ResourceExhausted
from .rules import Rule

if TYPE_CHECKING:
    import onnx

    Path = str | os.PathLike[str]
    Model = Path | bytes | onnx.ModelProto

_LOGGER = logging.getLogger("tenon")


def _log(warning: bool, text: bytes) -> None:
    _LOGGER.log(logging.WARNING if warning else logging.INFO, "%s", text.decode(errors="replace"))


def path_text(path: Path) -> str:
    """For C++, which takes UTF-8, and would cut a path short at a NUL."""
    text = os.fsdecode(path)
    if re.search("[\0\ud800-\udfff]", text):
        raise InvalidArgument(f"the path {text!r} has a NUL, or is not UTF-8")
    return text


def _serialize(model: onnx.ModelProto) -> bytes:
    from google.protobuf.message import EncodeError

    try:
        return bytes(model.SerializeToString())
    except (EncodeError, ValueError) as error:
        raise ResourceExhausted(
            f"protobuf cannot serialize the model, and its limit is 2 GB: {error}",
            "Save it with external data, and give its path.",
        ) from error


def _as_json(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return path_text(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise InvalidArgument(f"a setting cannot be {type(value).__name__}")


def _settings_json(settings: dict[str, Any]) -> str:
    try:
        return json.dumps(settings, default=_as_json, allow_nan=False)
    except InvalidArgument:
        raise
    except (TypeError, ValueError) as error:
        raise InvalidArgument(
            f"the settings cannot be written as JSON: {error}",
            "For a constant with infinities or NaNs, give the path of a .npy file.",
        ) from error


def _arrays(inputs: Path | Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(inputs, Mapping):
        return dict(inputs)
    import numpy as np

    try:
        with np.load(path_text(inputs)) as arrays:
            return dict(arrays)
    except (OSError, TypeError, ValueError) as error:
        raise InvalidArgument(
            f"`data` is a dict of arrays, the path of an .npz file, or a list of those: {error}"
        ) from error


def _with_deletions(edits: Any, skip: Any) -> list[Any]:
    names = skip.split(",") if isinstance(skip, str) else skip
    if not isinstance(names, Collection) or not all(isinstance(name, str) for name in names):
        raise InvalidArgument("`skip` is a list of the names of passes")
    if not isinstance(edits, list | tuple):
        raise InvalidArgument("`edits` is a list")
    return [*edits, *({"delete": name} for name in names)]


class Config(_core.Config):
    """The model is a path, an onnx.ModelProto or its bytes. Keywords are as for `update`.

    Warnings go to the logger "tenon", and so do the stages if that shows INFO by now.
    """

    def __init__(self, model: Model | None = None, **settings: Any) -> None:
        super().__init__()
        self._rule_names: set[str] = set()
        self._model_text = "no model"
        self._set_log(_log, _LOGGER.isEnabledFor(logging.INFO))
        if model is not None:
            self.set_model(model)
        self.update(**settings)

    def set_model(self, model: Model) -> None:
        if isinstance(model, str | os.PathLike):
            self._set_path(path_text(model))
        elif isinstance(model, bytes):
            self._set_bytes(model)
        elif hasattr(model, "SerializeToString"):
            self._set_bytes(_serialize(model))
        else:
            raise InvalidArgument(
                f"a model is a path or an onnx.ModelProto, not {type(model).__name__}"
            )
        is_path = isinstance(model, str | os.PathLike)
        self._model_text = repr(str(model)) if is_path else "a model in memory"

    def __repr__(self) -> str:
        return f"<Config of {self._model_text} for {self.target or 'the default target'}>"

    def update(self, pipeline: Path | None = None, **settings: Any) -> None:
        """Applies a pipeline file, and then keywords that are that format's keys.

        config.update(target="cpu", shape={"x": ["batch", 3, 224, 224]}, threads=2)

        One more, `data`, adds inputs for `verify=True`: a dict, an .npz file, or a list of those.
        `calibration` may also be a dict of arrays, or any iterable of such dicts.
        `rules` may also hold Rule objects.
        `skip`, a list of passes, and `no_passes` are as the flags.
        """
        if pipeline is not None:
            self._load_pipeline(path_text(pipeline))
        if settings.pop("no_passes", False):
            if "passes" in settings:
                raise InvalidArgument("`no_passes` cannot be given beside `passes`")
            settings["passes"] = []
        if skip := settings.pop("skip", None):
            settings["edits"] = _with_deletions(settings.get("edits", []), skip)
        data = settings.pop("data", ())
        for inputs in data if isinstance(data, list | tuple) else [data]:
            self._add_verification_inputs(_arrays(inputs))
        if isinstance(settings.get("calibration"), str | os.PathLike):
            self._set_calibration(0, None)
        elif (calibration := settings.pop("calibration", None)) is not None:
            from ._calibration import Batches

            batches = Batches(calibration)
            self._set_calibration(batches.count(), batches.read)
        if isinstance(rules := settings.get("rules"), list | tuple):
            settings["rules"] = [rule for rule in rules if not isinstance(rule, Rule)]
            if own := [rule for rule in rules if isinstance(rule, Rule)]:
                _core.add_rules(
                    self, [(_settings_json(r.entry), r._checks(), r._build) for r in own]
                )
                self._rule_names.update(rule.name for rule in own)
        self._apply(_settings_json(settings))

    def _warn_of_idle_rules(self) -> None:
        builder = self.pass_builder()
        listed = {*builder.all_passes(), *builder.get_all_deleted_passes()}
        for name in sorted(self._rule_names - listed):
            _LOGGER.warning(
                "the rule '%s' never runs, since no list names it; add edits=[{'append': %r}]",
                name,
                name,
            )
