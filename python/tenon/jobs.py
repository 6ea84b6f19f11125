"""What can be done with a model. Each function takes a Config, or the arguments of one."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from . import _core, _recipe
from .config import Config, path_text
from .errors import InvalidArgument, Unimplemented
from .rules import Rule

if TYPE_CHECKING:
    import onnx

    from .config import Model, Path


def _config(model: Model | Config, settings: dict[str, Any]) -> Config:
    if isinstance(model, Config) and settings:
        raise InvalidArgument("settings cannot be given beside a Config", "Call its `update`.")
    config = model if isinstance(model, Config) else Config(model, **settings)
    config._warn_of_idle_rules()
    return config


class OptimizedModel:
    """A model after its passes."""

    def __init__(self, core: _core.OptimizedModel) -> None:
        self._core = core
        self.report = core.report
        self.graph = core.graph

    def save(self, path: Path) -> None:
        """Writes the whole file or nothing. Past 2 GB the weights go in a file beside it."""
        self._core.save(path_text(path))

    def to_proto(self) -> onnx.ModelProto:
        import onnx

        return onnx.load_model_from_string(self._core.to_bytes())

    def __reduce__(self) -> NoReturn:
        raise Unimplemented(
            "an optimized model cannot be pickled", "Pickle its `to_proto()` and its `report`."
        )

    def __repr__(self) -> str:
        return f"<OptimizedModel: {self.graph!r}>"

    def _repr_svg_(self) -> str | None:
        return self.graph._repr_svg_()


def optimize(model: Model | Config, **settings: Any) -> onnx.ModelProto:
    """The model after its passes. The default target is "onnx": standard operators only."""
    return run_passes(model, **settings).to_proto()


def run_passes(model: Model | Config, **settings: Any) -> OptimizedModel:
    """As `optimize`, but with the report and the graph, and for a model of any size."""
    return OptimizedModel(_core.optimize(_config(model, settings)))


def rewrite(
    model: Model, rules: Sequence[Rule | dict[str, Any]], **settings: Any
) -> onnx.ModelProto:
    """The model after these rules and no other pass. Each is a Rule, or a dict as in JSON."""
    names = dict.fromkeys(r.name if isinstance(r, Rule) else r.get("name", "") for r in rules)
    return optimize(model, rules=list(rules), passes=[{"repeat": list(names)}], **settings)


def load(model: Model | Config, **settings: Any) -> _core.Graph:
    """The graph as read."""
    return _core.load(_config(model, settings))


class ModelInfo(dict[str, Any]):
    """The keys of `tenon info --json`. It prints as that command's screen."""

    text = ""

    def __repr__(self) -> str:
        return self.text


def info(model: Model | Config, **settings: Any) -> ModelInfo:
    """The model as read: its interface, operators, weights and cost, and what tenon cannot run."""
    text, facts = _core.info(_config(model, settings))
    summary = ModelInfo(json.loads(facts))
    summary.text = text.rstrip()
    return summary


def create_predictor(model: Model | Config, **settings: Any) -> _core.Predictor:
    """The default target is "cpu". A pickled predictor takes its model's files along."""
    return _recipe.create_predictor(_config(model, settings))


def explain(model: Model | Config, **settings: Any) -> list[_core.Remark]:
    """What fired, and which condition stopped each near miss."""
    return _core.explain(_config(model, settings))


def check(model: Model | Config, **settings: Any) -> list[_core.Verdict]:
    """Judges each node of the model, as read, against the target."""
    return _core.check(_config(model, settings))


def partition(model: Model | Config, folder: Path, **settings: Any) -> dict[str, Any]:
    """Splits the model for an accelerator, writes the parts, and returns their manifest."""
    parts = _core.partition(_config(model, settings))
    parts.save(path_text(folder))
    return dict(json.loads(parts.manifest()))
