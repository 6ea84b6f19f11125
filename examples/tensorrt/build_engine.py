"""Builds an engine with TensorRT-RTX, which needs no GPU for that.

    pip install tensorrt-rtx-cu13
    tenon partition model.onnx --target tensorrt_rtx -o parts \\
        --compiler "python build_engine.py {} {out} --range batch=1:4:16"
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import tensorrt_rtx as trt

# The least, the usual and the largest value of a size.
Range = tuple[int, ...]
DEFAULT_RANGE = (1, 1, 8)


class RefusedError(Exception):
    """TensorRT does not take the model, and says why."""


class UnknownShapeError(RefusedError):
    """An input decides a shape, and nothing says what it may hold."""


class Compiler(trt.ILogger):  # type: ignore[misc]
    def __init__(self, ranges: Mapping[str, Range] | None = None) -> None:
        """`ranges` are by the name of a size; that of "*" is for all others."""
        super().__init__()
        self._ranges = {"*": DEFAULT_RANGE, **(ranges or {})}
        self._errors: list[str] = []
        self._builder = trt.Builder(self)

    def log(self, severity: trt.ILogger.Severity, message: str) -> None:
        if severity <= trt.ILogger.ERROR:
            self._errors.append(message)

    def build(self, model: Path, shapes: Mapping[str, Sequence[int]] | None = None) -> memoryview:
        """The engine. `shapes` has the contents of the inputs that TensorRT reads as shapes."""
        self._errors.clear()
        flags = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
        network = self._builder.create_network(flags)
        parser = trt.OnnxParser(network, self)
        if not parser.parse_from_file(str(model)):
            errors = [str(parser.get_error(index)) for index in range(parser.num_errors)]
            raise RefusedError("\n".join(errors or self._errors))
        config = self._builder.create_builder_config()
        config.add_optimization_profile(self._profile(network, shapes or {}))
        engine = self._builder.build_serialized_network(network, config)
        if engine is None:
            raise RefusedError("\n".join(self._errors))
        return memoryview(engine)

    def _profile(
        self, network: trt.INetworkDefinition, shapes: Mapping[str, Sequence[int]]
    ) -> trt.IOptimizationProfile:
        profile = self._builder.create_optimization_profile()
        for value in map(network.get_input, range(network.num_inputs)):
            if value.is_shape_tensor:
                if value.name not in shapes:
                    raise UnknownShapeError(f"'{value.name}' is read as a shape, and has no range")
                profile.set_shape_input(value.name, *[list(shapes[value.name])] * 3)
            elif -1 in value.shape:
                axes = [self._range(value, axis) for axis in range(len(value.shape))]
                profile.set_shape(value.name, *zip(*axes, strict=True))
        return profile

    def _range(self, value: trt.ITensor, axis: int) -> Range:
        if value.shape[axis] >= 0:
            return (value.shape[axis],) * 3
        return self._ranges.get(value.get_dimension_name(axis), self._ranges["*"])


def named_range(text: str) -> tuple[str, Range]:
    name, _, numbers = text.rpartition("=")
    least, usual, largest = map(int, numbers.split(":"))
    if not 0 <= least <= usual <= largest:
        raise ValueError(text)
    return name or "*", (least, usual, largest)


def main() -> None:
    parser = argparse.ArgumentParser(description="Builds an engine with TensorRT-RTX.")
    parser.add_argument("model", type=Path)
    parser.add_argument("engine", type=Path, nargs="?", help="where to write it")
    parser.add_argument(
        "--range",
        type=named_range,
        action="append",
        default=[],
        metavar="[NAME=]MIN:OPT:MAX",
        help="of the dynamic size of that name, or of all others; 1:1:8 by default",
    )
    arguments = parser.parse_args()
    try:
        engine = Compiler(dict(arguments.range)).build(arguments.model)
    except RefusedError as error:
        sys.exit(str(error))
    if arguments.engine:
        arguments.engine.write_bytes(engine)


if __name__ == "__main__":
    main()
