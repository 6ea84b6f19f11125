"""The steps of `graph_size` that each need a process of their own.

    python -m benchmarks.peers optimize PEER MODEL RESULT
    python -m benchmarks.peers inspect RESULT FOLDER

Each step imports only what it uses, so that a peer is not charged for another's libraries.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import onnx

# A float output may be off by this share of its largest expected value.
TOLERANCE = {"float16": 2e-2, "float32": 1e-3, "float64": 1e-3}


def with_onnxsim(model: str, result: str) -> None:
    import onnx
    import onnxsim

    onnx.save(onnxsim.simplify(model)[0], result)


def with_onnxslim(model: str, result: str) -> None:
    import onnx
    import onnxslim

    onnx.save(onnxslim.slim(model), result)


def with_onnxscript(model: str, result: str) -> None:
    import onnxscript.ir
    import onnxscript.optimizer

    onnxscript.ir.save(onnxscript.optimizer.optimize(onnxscript.ir.load(model)), result)


def with_onnxruntime(model: str, result: str) -> None:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = result
    onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


PEERS: dict[str, Callable[[str, str], None]] = {
    "onnxsim": with_onnxsim,
    "onnxslim": with_onnxslim,
    "onnxscript": with_onnxscript,
    "onnxruntime": with_onnxruntime,
}


def count_nodes(graph: onnx.GraphProto) -> int:
    """Nested graphs' nodes included, Constant nodes aside."""
    nested = [a.g for node in graph.node for a in node.attribute if a.HasField("g")]
    return sum(node.op_type != "Constant" for node in graph.node) + sum(map(count_nodes, nested))


def find_fault(model: str, folder: Path) -> str:
    """How onnxruntime's outputs differ from those recorded in `folder`; empty if they agree."""
    import numpy as np
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    expected = dict(np.load(folder / "expected.npz"))
    try:
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        outputs = session.run(list(expected), dict(np.load(folder / "inputs.npz")))
    except Exception:  # onnxruntime's errors have no narrower common base.
        return "does not run"
    for output, want in zip(outputs, expected.values(), strict=True):
        # A sequence of maps is recorded as a matrix, with a column per key.
        if isinstance(output, list):
            output = np.array([[row[key] for key in sorted(row)] for row in output], want.dtype)
        got = np.asarray(output)
        if got.shape != want.shape or got.dtype != want.dtype:
            return "wrong type"
        bound = TOLERANCE.get(want.dtype.name, 0) * float(np.abs(want).max(initial=0))
        if not np.allclose(got, want, rtol=0, atol=bound, equal_nan=True):
            return "wrong outputs"
    return ""


def inspect(model: str, folder: Path) -> None:
    import onnx

    nodes = count_nodes(onnx.load(model, load_external_data=False).graph)
    print(json.dumps({"nodes": nodes, "fault": find_fault(model, folder)}))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["optimize", peer, source, destination] if peer in PEERS:
            PEERS[peer](source, destination)
        case ["inspect", source, recorded]:
            inspect(source, Path(recorded))
        case _:
            sys.exit(__doc__)
