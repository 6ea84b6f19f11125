"""Quantises models with tenon and with onnxruntime's tools, and runs both files in onnxruntime.

    ./dev build && ./dev python -m benchmarks.quantizer [MODEL:SCHEME ...]

A MODEL is one of the zoo's, whose weights are random, or resnet18, minilm, smollm2 or detr, whose
weights are real. A SCHEME is static, dynamic or int4; a "+" after the last two gives tenon the
calibration data too. Errors are measured on other data than that.

A SCHEME such as int8=0.02 or fp16=0.001 instead asks tenon alone for that precision and maximum
error, which onnxruntime then measures on the calibration data. The SCHEME tensorrt has TensorRT-RTX
build the int8 model.
"""

import argparse
import json
import logging
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.runtimes import Arrays, Runner, open_onnxruntime
from benchmarks.zoo import NAMES, zoo_model

CASES = (
    "resnet50:static",
    "mobilenet_v2:static",
    "efficientnet_b0:static",
    "bert-base:dynamic",
    "vit_b_16:dynamic",
    "bert-base:int4",
    "resnet18:static",
    "minilm:static",
    "minilm:dynamic",
    "minilm:dynamic+",
    "minilm:int4",
    "minilm:int4+",
    "smollm2:dynamic+",
    "smollm2:int4",
    "smollm2:int4+",
)
PRECISIONS = {"static": "int8", "dynamic": "int8_dynamic", "int4": "int4"}
HEADER = (
    "| Model | Scheme | Their error | Ours | Their MB | Ours | Their ms | Ours | Quantising took |"
)
ROOT = Path(__file__).parents[1]
TENON = os.environ.get("TENON_BIN", ROOT / "bazel-bin/cli/tenon")
CACHE = Path(os.environ["TENON_CACHE"]) / "quantizer"


def others_like(inputs: Arrays, rng: np.random.Generator) -> Arrays:
    """New token ids, or a new image of noise over coarse blobs, as the zoo's are made."""
    if "input_ids" in inputs:
        ids = inputs["input_ids"]
        return inputs | {"input_ids": rng.integers(1, ids.max(), ids.shape) * (ids > 0)}
    ((name, image),) = inputs.items()
    rows, columns = (
        np.stack([np.interp((np.arange(n) + 0.5) * 4 / n - 0.5, range(4), e) for e in np.eye(4)])
        for n in image.shape[2:]
    )
    blobs = rows.T @ rng.normal(size=(*image.shape[:2], 4, 4)) @ columns
    return {name: (blobs + 0.5 * rng.normal(size=image.shape)).astype(np.float32)}


def read(path: Path) -> list[Arrays]:
    return [dict(np.load(file)) for file in (sorted(path.iterdir()) if path.is_dir() else [path])]


def prepare(name: str) -> tuple[Path, Path, list[Arrays]]:
    """The model, its calibration data, and the samples to test on."""
    if name in NAMES:
        folder, rng = zoo_model(name), np.random.default_rng(0)
        (inputs,) = read(folder / "inputs.npz")
        tests = [others_like(inputs, rng) for _ in range(1 if "input_ids" in inputs else 4)]
        return folder / "model.onnx", folder / "inputs.npz", tests
    folder = CACHE / name
    if not (folder / "test").exists():
        command = [sys.executable, "-m", "benchmarks.make_pretrained", str(folder), name]
        subprocess.run(command, check=True, stdout=sys.stderr, cwd=ROOT)
    return folder / "model.onnx", folder / "calibration", read(folder / "test")


def by_onnxruntime(name: str, model: Path, data: Path, scheme: str) -> Path:
    """With the choices of make_quantized.py."""
    if name in NAMES and scheme != "int4":
        return zoo_model(f"{name}_{'qdq' if scheme == 'static' else 'int8'}") / "model.onnx"
    out = CACHE / f"{name}-{scheme}.onnx"
    if out.exists():
        return out
    import onnx
    from onnxruntime import GraphOptimizationLevel, quantization
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    from benchmarks.make_quantized import Samples, open_session

    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        folded = Path(folder, "model.onnx")
        if name == "smollm2":  # It has nothing to fold, and its weights lie in another file.
            folded = model
        else:
            open_session(model, GraphOptimizationLevel.ORT_ENABLE_BASIC, save_as=folded)
        if scheme == "static":
            # Scales for each channel need opset 13.
            if name == "minilm":
                onnx.save(onnx.version_converter.convert_version(onnx.load(model), 17), folded)
            quantization.quantize_static(
                folded,
                out,
                Samples(read(data)),
                per_channel=True,
                activation_type=quantization.QuantType.QUInt8,
                # With its masks quantised too, a transformer gives only noise.
                op_types_to_quantize=["MatMul"] if name == "minilm" else None,
            )
        elif scheme == "dynamic":
            quantization.quantize_dynamic(
                folded,
                out,
                op_types_to_quantize=["MatMul"],
                extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
            )
        else:
            tool = MatMulNBitsQuantizer(
                str(folded), block_size=32, is_symmetric=True, accuracy_level=4
            )
            tool.process()
            onnx.save(tool.model.model, out)
    return out


def by_tenon(model: Path, out: Path, threads: int, *flags: str | Path) -> dict[str, Any]:
    """Its report, with the processor time and the megabytes of memory that it took."""
    command = [TENON, "opt", model, "-o", out, "--json", f"--threads={threads}", *flags]
    # A child's peak starts from its parent's, so a small process stands in between.
    watch = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN);"
        "print(used.ru_utime + used.ru_stime, used.ru_maxrss, sep='\\n')"
    )
    output = subprocess.check_output([sys.executable, "-c", watch, *command])
    *report, seconds, peak = output.splitlines()
    cost = {"seconds": float(seconds), "megabytes": int(peak) * 1024 / 1e6}
    return dict(json.loads(b"".join(report))) | cost


def errors(actual: list[Arrays], expected: list[Arrays]) -> dict[str, list[float]]:
    """For each output and sample, as a share of the L2 norm."""
    return {
        name: [
            float(np.linalg.norm(a[name] - e[name]) / np.linalg.norm(e[name]))
            for a, e in zip(actual, expected, strict=True)
        ]
        for name in expected[0]
    }


def processor_ms(runners: list[Runner], inputs: Arrays, rounds: int) -> list[float]:
    """The least of each, taken in turns, which other work on the machine hardly moves."""
    times = [float("inf")] * len(runners)
    for _ in range(rounds + 1):
        for index, run in enumerate(runners):
            start = time.process_time()
            run(inputs)
            times[index] = min(times[index], (time.process_time() - start) * 1e3)
    return times


def compare(name: str, scheme: str, out: Path, threads: int, rounds: int) -> list[float]:
    """Prints a row, and returns our error, size and time as shares of theirs."""
    model, data, tests = prepare(name)
    flags = ["--calibration", str(data)] if scheme == "static" or scheme.endswith("+") else []
    report = by_tenon(model, out, threads, "--precision", PRECISIONS[scheme.rstrip("+")], *flags)
    files = [by_onnxruntime(name, model, data, scheme.rstrip("+")), out]
    expected = list(map(open_onnxruntime(model, threads, None), tests))
    runners = [open_onnxruntime(file, threads, None) for file in files]
    # A decoder's first output is its logits, and the others are its cache.
    losses = [
        statistics.mean(next(iter(errors(list(map(run, tests)), expected).values())))
        for run in runners
    ]
    sizes = [file.stat().st_size / 1e6 for file in files]
    times = processor_ms(runners, tests[0], rounds)
    cells = [f"{theirs:.3g} | {ours:.3g}" for theirs, ours in (losses, sizes, times)]
    cost = f"{report['seconds']:.1f} s, {report['megabytes']:.0f} MB"
    print(f"| {name} | {scheme} | {' | '.join(cells)} | {cost} |", flush=True)
    return [ours / theirs for theirs, ours in (losses, sizes, times)]


def hold_budget(name: str, scheme: str, out: Path, threads: int) -> None:
    model, data, _ = prepare(name)
    precision, budget = scheme.split("=")
    flags = ["--precision", precision, "--max-error", budget, "--calibration", str(data)]
    report = by_tenon(model, out, threads, *flags)
    samples = read(data)
    actual, expected = (
        list(map(open_onnxruntime(file, threads, None), samples)) for file in (out, model)
    )
    worst = max(max(shares) for shares in errors(actual, expected).values())
    kept = sum("reason" in layer for layer in report["layers"])
    print(
        f"{name}, {precision}, at most {budget}: {kept} of {len(report['layers'])} layers stay; "
        f"{max(report['output_errors'].values()):.3g} in tenon, {worst:.3g} in onnxruntime; "
        f"{report['seconds']:.0f} s, {report['megabytes']:.0f} MB"
    )
    if worst > float(budget):
        sys.exit("The budget does not hold.")


def build_with_tensorrt(name: str, folder: Path) -> None:
    model, data, _ = prepare(name)
    compiler = shlex.join([sys.executable, str(ROOT / "examples/tensorrt/build_engine.py")])
    flags = [
        "--target",
        "tensorrt_rtx",
        "--precision",
        "int8",
        "--compiler",
        compiler + " {} {out}",
    ]
    subprocess.run(
        [TENON, "partition", model, "-o", folder, "--calibration", data, *flags], check=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", default=CASES, metavar="MODEL:SCHEME")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=15, help="of timing")
    args = parser.parse_args()
    CACHE.mkdir(exist_ok=True)

    ratios: list[list[float]] = []
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "model.onnx")
        for name, scheme in (case.split(":") for case in args.cases):
            if "=" in scheme:
                hold_budget(name, scheme, out, args.threads)
                continue
            if scheme == "tensorrt":
                build_with_tensorrt(name, Path(folder, name))
                continue
            if not ratios:
                print(HEADER)
                print("|---|---|" + "--:|" * 7)
            ratios.append(compare(name, scheme, out, args.threads, args.rounds))
    if ratios:
        means = (statistics.geometric_mean(column) for column in zip(*ratios, strict=True))
        print("| ours / theirs | geometric mean |" + "".join(f" | {m:.2f} |" for m in means) + " |")


if __name__ == "__main__":
    main()
