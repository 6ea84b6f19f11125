"""Quantises a model of the zoo with onnxruntime's tools, as users do.

    make_quantized.py SOURCE_FOLDER OUT_FOLDER SCHEME

The new folder is like the zoo's. Its expected outputs come from onnxruntime with its optimisations
off.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from onnxruntime import quantization


class Samples(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, samples: list[dict[str, np.ndarray]]) -> None:
        self.samples = iter(samples)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.samples, None)


def open_session(
    model: Path, level: onnxruntime.GraphOptimizationLevel, save_as: Path | None = None
) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = level
    options.intra_op_num_threads = 1
    if save_as:
        options.optimized_model_filepath = str(save_as)
    return onnxruntime.InferenceSession(model, options)


def main(source: Path, folder: Path, scheme: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    model, inputs = folder / "model.onnx", dict(np.load(source / "inputs.npz"))
    # Only weights that are constants are quantised, so they are folded first.
    levels = onnxruntime.GraphOptimizationLevel
    open_session(source / "model.onnx", levels.ORT_ENABLE_BASIC, save_as=model)
    if scheme != "int8":
        form = quantization.QuantFormat["QDQ" if scheme == "qdq" else "QOperator"]
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(
            model, model, Samples([inputs]), form, per_channel=True, activation_type=unsigned
        )
    else:
        quantization.quantize_dynamic(model, model, op_types_to_quantize=["MatMul"])
    shutil.copy(source / "inputs.npz", folder)
    session = open_session(model, levels.ORT_DISABLE_ALL)
    names = [output.name for output in session.get_outputs()]
    np.savez(folder / "expected.npz", **dict(zip(names, session.run(names, inputs), strict=True)))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
