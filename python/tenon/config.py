"""A model and all that is to be done with it."""

from __future__ import annotations

import copyreg
import json
import logging
import os
import re
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any

from . import _core, _functions
from .errors import InvalidArgument, PreconditionNotMet, ResourceExhausted
from .rules import Rule

if TYPE_CHECKING:
    import onnx

    from ._calibration import Batches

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


def working_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        # It has been deleted, so only absolute paths lead anywhere.
        return "/"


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


class Config(_core.Config):
    """The model is a path, an onnx.ModelProto or its bytes. Keywords are as for `update`.

    Warnings go to the logger "tenon", and so do the stages if that shows INFO by now.
    A pickled Config names its files by their absolute paths, and does not hold them.
    """

    def __init__(self, model: Model | None = None, **settings: Any) -> None:
        super().__init__()
        self._rule_names: set[str] = set()
        # What C++ holds only as callbacks. Each extension is a name, a method, and its arguments.
        self._extensions: list[tuple[str, str, tuple[Any, ...]]] = []
        self._calibration: Batches | None = None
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
        """
        if pipeline is not None:
            self._load_pipeline(path_text(pipeline))
        if settings.pop("no_passes", False):
            settings["no_passes"] = True
        if skip := settings.pop("skip", None):
            names = skip.split(",") if isinstance(skip, str) else skip
            settings["skip"] = list(names) if isinstance(names, Collection) else names
        data = settings.pop("data", ())
        for inputs in data if isinstance(data, list | tuple) else [data]:
            self._add_verification_inputs(_arrays(inputs))
        if isinstance(settings.get("calibration"), str | os.PathLike):
            self._calibration = None
            self._set_calibration(0, None)
        elif (calibration := settings.pop("calibration", None)) is not None:
            self._calibrate_on(calibration)
        if isinstance(rules := settings.get("rules"), list | tuple):
            settings["rules"] = [rule for rule in rules if not isinstance(rule, Rule)]
            if own := [rule for rule in rules if isinstance(rule, Rule)]:
                self._add_rules(*own)
        self._apply(_settings_json(settings))

    def add_pass(
        self, name: str, function: Callable[[_core.Graph, _core.Rewriter], None], purpose: str = ""
    ) -> None:
        """Defines a pass that calls `function(graph, rewriter)`. It runs where a list names it."""
        super().add_pass(name, function, purpose)
        self._extensions.append((name, "add_pass", (name, function, purpose)))

    def _add_rules(self, *rules: Rule) -> None:
        _core.add_rules(self, [(_settings_json(r.entry), r._checks(), r._build) for r in rules])
        self._rule_names.update(rule.name for rule in rules)
        self._extensions.append((", ".join(rule.name for rule in rules), "_add_rules", rules))

    def _calibrate_on(self, data: Any) -> None:
        from ._calibration import Batches

        self._calibration = Batches(data)
        self._set_calibration(self._calibration.count(), self._calibration.read)

    def __copy__(self) -> Config:
        """It shares only what no method changes, such as functions and a model's bytes."""
        other = type(self).__new__(type(self))
        _core.Config.__init__(other)
        other._assign(self)
        vars(other).update(vars(self))
        other._rule_names, other._extensions = set(self._rule_names), list(self._extensions)
        return other

    def __deepcopy__(self, memo: dict[int, Any]) -> Config:
        return self.__copy__()

    def __reduce__(self) -> tuple[Any, ...]:
        return vars(copyreg)["__newobj__"], (type(self),), self._export(working_folder())

    def _export(self, folder: str) -> dict[str, Any]:
        """Plain values, with the paths that are relative to `folder` made absolute."""
        own = ("_rule_names", "_extensions", "_calibration")
        return self._state(folder) | {
            "version": _core.version,
            "attributes": {name: value for name, value in vars(self).items() if name not in own},
            "extensions": [
                (name, method, _functions.dumps(name, arguments))
                for name, method, arguments in self._extensions
            ],
            "batches": self._calibration.all() if self._calibration else None,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] != _core.version:
            raise PreconditionNotMet(
                f"it was pickled by tenon {state['version']}, and this is {_core.version}",
                "Install one version on every machine.",
            )
        Config.__init__(self, state["model"])
        vars(self).update(state["attributes"])
        for name, method, arguments in state["extensions"]:
            getattr(self, method)(*_functions.loads(name, arguments))
        for inputs in state["data"]:
            self._add_verification_inputs(inputs)
        if state["batches"] is not None:
            self._calibrate_on(state["batches"])
        self._restore(state)

    def _warn_of_idle_rules(self) -> None:
        builder = self.pass_builder()
        listed = {*builder.all_passes(), *builder.get_all_deleted_passes()}
        for name in sorted(self._rule_names - listed):
            _LOGGER.warning(
                "the rule '%s' never runs, since no list names it; add edits=[{'append': %r}]",
                name,
                name,
            )
