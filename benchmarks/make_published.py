"""Makes a model in a form in which such models are published: fused, quantised or 4-bit.

    python -m benchmarks.make_published OUT_FOLDER NAME

The folder is like the zoo's. The weights come from Hugging Face, and the expected outputs from
onnxruntime with its optimisations off.
"""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from onnxruntime.quantization import QuantFormat
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers import optimizer
from transformers import AutoTokenizer

from benchmarks.make_quantized import open_session

Arrays = dict[str, np.ndarray]
LEVELS = onnxruntime.GraphOptimizationLevel
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
SENTENCES = [
    "The ferry leaves the harbour at seven, unless the fog has not lifted by then.",
    "Multiply the two matrices first, and add the bias to every row afterwards.",
    "She planted beans.",
]


def sentences() -> Arrays:
    tokenizer = AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    return dict(tokenizer(SENTENCES, padding=True, return_tensors="np"))


def minilm_file(name: str = "model.onnx") -> str:
    return str(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}"))


def minilm(out: Path, name: str = "model.onnx") -> Arrays:
    shutil.copyfile(minilm_file(name), out)
    return sentences()


def minilm_fused(out: Path) -> Arrays:
    optimizer.optimize_model(minilm_file(), "bert", 12, 384).save_model_to_file(str(out))
    return sentences()


def minilm_int8_fused(out: Path) -> Arrays:
    shutil.copyfile(minilm_file("model_quantized.onnx"), out)
    open_session(out, LEVELS.ORT_ENABLE_EXTENDED, save_as=out)
    return sentences()


def minilm_q4(out: Path, form: QuantFormat = QuantFormat.QOperator) -> Arrays:
    model = onnx.load(minilm_file())
    if form == QuantFormat.QDQ:
        model = onnx.version_converter.convert_version(model, 21)
        model.ir_version = 10
    quantizer = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=False, quant_format=form)
    quantizer.process()
    onnx.save(quantizer.model.model, out)
    return sentences()


def smollm2_q4(out: Path) -> Arrays:
    # torch comes first: conda's build needs a newer libstdc++ than the one that PyPI's wheels load.
    builder = "onnxruntime_genai.models.builder"
    start = f"import torch, runpy; runpy.run_module('{builder}', run_name='__main__')"
    with tempfile.TemporaryDirectory() as weights:
        flags = ["-m", SMOLLM, "-p", "int4", "-e", "cpu", "-o", str(out.parent), "-c", weights]
        subprocess.run(
            [sys.executable, "-c", start, *flags, "--extra_options", "hf_token=false"], check=True
        )
    ids = AutoTokenizer.from_pretrained(SMOLLM)(SENTENCES[0], return_tensors="np")["input_ids"]
    tokens = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    names = [value.name for value in onnx.load(out, load_external_data=False).graph.input]
    return {name: tokens.get(name, np.zeros((1, 3, 0, 64), np.float32)) for name in names}


MODELS: dict[str, Callable[[Path], Arrays]] = {
    "minilm": minilm,
    "minilm_fused": minilm_fused,
    "minilm_int8": partial(minilm, name="model_quantized.onnx"),
    "minilm_int8_fused": minilm_int8_fused,
    "minilm_q4": minilm_q4,
    "minilm_q4_standard": partial(minilm_q4, form=QuantFormat.QDQ),
    "smollm2_q4": smollm2_q4,
}


def main(folder: Path, name: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    inputs = MODELS[name](folder / "model.onnx")
    session = open_session(folder / "model.onnx", LEVELS.ORT_DISABLE_ALL)
    names = [output.name for output in session.get_outputs()]
    np.savez(folder / "inputs.npz", allow_pickle=False, **inputs)
    np.savez(folder / "expected.npz", **dict(zip(names, session.run(names, inputs), strict=True)))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
