"""Changes to a model that are made by hand."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from . import _core
from .config import Config
from .errors import AlreadyExists, InvalidArgument, NotFound, Unimplemented
from .jobs import OptimizedModel

if TYPE_CHECKING:
    import onnx

    from .config import Model, Path

# The keywords that say how a model is read and written.
_KEYWORDS = (
    *("inputs", "outputs", "shape", "batch_axis", "dim", "type", "const", "const_defaults"),
    *("rename", "weights", "plugins", "threads", "opset", "external_data"),
)


class Editor(_core.Rewriter):
    """A rewriter with a model of its own, on which no pass runs."""

    def __init__(self, model: Model, **settings: Any) -> None:
        if others := sorted(settings.keys() - _KEYWORDS):
            raise InvalidArgument(
                f"an editor runs no passes, and does not take '{others[0]}'",
                f"It takes {', '.join(_KEYWORDS)}.",
            )
        super().__init__(Config(model, passes=[], **settings))
        self.graph = self._graph()

    def save(self, path: Path) -> None:
        """Writes the model as it is now. Past 2 GB the weights go in a file beside it."""
        OptimizedModel(self._snapshot()).save(path)

    def to_proto(self) -> onnx.ModelProto:
        return OptimizedModel(self._snapshot()).to_proto()

    def _repr_svg_(self) -> str | None:
        return self.graph._repr_svg_()


def edit(model: Model, **settings: Any) -> Editor:
    """Opens a model for surgery. The keywords may cut it, or say how it is to be written."""
    return Editor(model, **settings)


def join(first: Model, second: Model, connect: Mapping[str, str], **settings: Any) -> Editor:
    """One model, in which `connect` says which output of `first` feeds each input of `second`.

    The other inputs and outputs of both stay, and inputs of one name become one. The keywords are
    those of `edit`, for `first`.
    """
    editor, other = edit(first, **settings), edit(second).graph
    outputs = editor.graph.outputs
    if missing := [name for name in connect.values() if name not in outputs]:
        raise NotFound(
            f"the first model has no output '{missing[0]}'",
            "`connect` maps the second model's inputs to the first's outputs.",
        )
    fed = {name: outputs[output] for name, output in connect.items()}
    kept = {name: value for name, value in outputs.items() if name not in connect.values()}
    if shared := sorted(kept.keys() & other.outputs.keys()):
        raise AlreadyExists(f"both models have an output '{shared[0]}'", "Rename one of them.")
    for port in other.input_ports:
        if port.name in fed or port.has_default:
            continue
        if port.name not in editor.graph.inputs:
            if port.kind != "tensor" or port.shape is None:
                raise Unimplemented(f"the input {port} is no tensor of known rank, so connect it")
            editor.add_input(port.name, port.dtype, port.shape)
        fed[port.name] = editor.graph.inputs[port.name]
    editor.set_outputs(lambda: kept | editor.inline(other, fed))
    for port in other.output_ports:
        is_unranked = editor.graph.outputs[port.name].shape is None
        if is_unranked and port.kind == "tensor" and port.shape is not None:
            editor.declare_output(port.name, port.shape)
    return editor
