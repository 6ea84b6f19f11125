"""ONNX's backend interface, for tools that are written against `onnx.backend`.

(scores,) = tenon.backend.prepare(model).run([image])

The module itself can stand for the backend, as in `onnx.backend.test.BackendTest(tenon.backend)`.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from . import _core
from .errors import Error, InvalidArgument, NotFound
from .jobs import create_predictor

if TYPE_CHECKING:
    from .config import Model

__all__ = [
    "Backend",
    "BackendRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]


def _device_settings(device: str) -> dict[str, Any]:
    match = re.fullmatch(r"(CPU|CUDA)(?::(\d+))?", device.upper())
    if not match:
        raise InvalidArgument(f"there is no device '{device}'", "Name CPU, CUDA or CUDA:1.")
    return {"target": "cuda", "device": int(match[2] or 0)} if match[1] == "CUDA" else {}


def _type_of(value: Any) -> onnx.TypeProto:
    is_sequence = isinstance(value, list) and all(isinstance(v, np.ndarray) for v in value)
    array = np.asarray(next(iter(value), np.float32(0)) if is_sequence else value)
    dtype = np.dtype(object) if array.dtype.kind in "SU" else array.dtype
    tensor = helper.make_tensor_type_proto(
        helper.np_dtype_to_tensor_dtype(dtype), None if is_sequence else array.shape
    )
    return helper.make_sequence_type_proto(tensor) if is_sequence else tensor


def _by_name(names: Sequence[str], inputs: Any) -> dict[str, Any]:
    if isinstance(inputs, Mapping):
        return dict(inputs)
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(values) != len(names):
        raise InvalidArgument(f"{len(values)} inputs were given for {list(names)}")
    return dict(zip(names, values, strict=True))


class BackendRep(base.BackendRep):
    """A model that is ready to run."""

    def __init__(self, predictor: _core.Predictor) -> None:
        self.predictor = predictor
        self._names = predictor.get_input_names()
        self._required = [port.name for port in predictor.input_ports if not port.has_default]

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict, a list or one array. A list may leave out all the inputs with defaults.

        The outputs come in order, and also by name. A sequence is a list of arrays, and an empty
        optional is None.
        """
        if kwargs:
            raise InvalidArgument(f"`run` takes no '{min(kwargs)}'", "Give settings to `prepare`.")
        is_whole = isinstance(inputs, list | tuple) and len(inputs) == len(self._names)
        feeds = _by_name(self._names if is_whole else self._required, inputs)
        if unknown := feeds.keys() - self._names:
            raise NotFound(f"the model has no input '{min(unknown)}'", f"It has {self._names}.")
        outputs = self.predictor._run_in_order([feeds.get(name) for name in self._names])
        return _outputs(tuple(self.predictor.get_output_names()), outputs)


@functools.lru_cache
def _outputs_type(names: tuple[str, ...]) -> Any:
    kind: Any = base.namedtupledict("Outputs", names)
    kind.__reduce__ = lambda outputs: (_outputs, (names, tuple(outputs)))
    return kind


def _outputs(names: tuple[str, ...], values: Sequence[Any]) -> tuple[Any, ...]:
    outputs: tuple[Any, ...] = _outputs_type(names)(*values)
    return outputs


class Backend(base.Backend):
    """Keywords are those of `tenon.create_predictor`."""

    @classmethod
    def prepare(cls, model: Model, device: str = "CPU", **kwargs: Any) -> BackendRep:
        return BackendRep(create_predictor(model, **_device_settings(device) | kwargs))

    @classmethod
    def is_compatible(cls, model: Model, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether it can be prepared, which this tries."""
        try:
            cls.prepare(model, device, **kwargs)
        except Error:
            return False
        return True

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[Any, tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs it at `opset_version`, by default the newest. Its outputs' types are inferred."""
        feeds = _by_name([name for name in node.input if name], inputs)
        graph = helper.make_graph(
            [node],
            node.op_type,
            [helper.make_value_info(name, _type_of(value)) for name, value in feeds.items()],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        opsets = {
            "": onnx.defs.onnx_opset_version(),
            "ai.onnx.ml": onnx.defs.onnx_ml_opset_version(),
        }
        opsets[node.domain] = kwargs.pop("opset_version", opsets.get(node.domain, 1))
        imports = [helper.make_opsetid(*opset) for opset in opsets.items()]
        return cls.run_model(
            helper.make_model(graph, opset_imports=imports), feeds, device, **kwargs
        )

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """Whether that device is there, and opens."""
        return _opens(device)


@functools.cache
def _opens(device: str) -> bool:
    try:
        Backend.run_node(helper.make_node("Neg", ["x"], ["y"]), np.ones(1, np.float32), device)
    except Error:
        return False
    return True


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
