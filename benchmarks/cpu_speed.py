"""Times tenon beside onnxruntime and OpenVINO, in one process, on the same inputs and threads.

Outputs are checked first. Each figure is the median of the rounds' medians, and "Speed" is against
the faster peer. Run it on a quiet machine:

    ./dev build && ./dev python -m benchmarks.cpu_speed [MODEL ...]

A MODEL is a name from the zoo, mask_rcnn, or a folder with model.onnx, inputs.npz and expected.npz.
"""

import argparse
import os
import subprocess
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.runtimes import (
    OPENERS,
    Arrays,
    Runner,
    check,
    interleave,
    open_onnxruntime,
    open_tenon,
    print_speeds,
    timer,
)
from benchmarks.zoo import DETECTOR, NAMES, zoo_model

TENON = os.environ["TENON_BIN"]


def tenon(*arguments: object) -> str:
    command = [TENON, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def with_batch(name: str, inputs: Arrays, batch: int, scratch: Path) -> tuple[Path, Arrays]:
    """A model of the zoo exported anew, since a trace can fix the batch in its constants too."""
    import torch

    from benchmarks import make_zoo

    inputs = {key: np.resize(array, (batch, *array.shape[1:])) for key, array in inputs.items()}
    torch.manual_seed(0)
    torch.backends.mha.set_fastpath_enabled(False)
    case = make_zoo.MODELS[name]()
    make_zoo.randomise(case.module.eval())
    make_zoo.calibrate_batch_norms(case)
    tensors = {key: torch.from_numpy(inputs[key]) for key in case.inputs}
    make_zoo.export(replace(case, inputs=tensors), scratch / "batch.onnx")
    return scratch / "batch.onnx", inputs


def contestants(
    model: Path, inputs: Arrays, scratch: Path, args: argparse.Namespace
) -> dict[str, Runner]:
    """The baselines, then what is measured against them."""
    job = (model, args.threads, inputs)
    if args.without:
        edits = [{"delete": name} for name in args.without.split(",")]
        return {
            f"without {args.without}": open_tenon(*job, edits=edits),
            "with it": open_tenon(*job),
        }
    if args.optimized:
        tenon("opt", model, "-o", scratch / "small.onnx")
        return {
            "onnxruntime on the original": open_onnxruntime(*job),
            "on tenon's result": open_onnxruntime(scratch / "small.onnx", args.threads, inputs),
        }
    return {name: OPENERS[name](*job) for name in args.peers.split(",")} | {
        "tenon": open_tenon(*job, pipeline=args.pipeline)
    }


def comparable(found: Arrays, expected: Arrays) -> Arrays:
    """A detector's outputs in the expected order, with each mask's mean in its place.

    Rounding can swap two detections of nearly one score, and move a mask's edge by a pixel.
    """

    def places(detections: Arrays) -> np.ndarray:
        return np.column_stack([detections["boxes"], detections["labels"]])

    nearest = np.abs(places(expected)[:, None] - places(found)).sum(axis=2).argmin(axis=1)
    summary = found | {"masks": found["masks"].mean(axis=(1, 2, 3))}
    return {name: array[nearest] for name, array in summary.items()}


def measure(folder: Path, args: argparse.Namespace) -> dict[str, float]:
    model = folder / "model.onnx"
    inputs, expected = (dict(np.load(folder / name)) for name in ("inputs.npz", "expected.npz"))
    with tempfile.TemporaryDirectory() as scratch:
        if args.batch:
            model, inputs = with_batch(folder.name, inputs, args.batch, Path(scratch))
            expected = open_onnxruntime(model, args.threads, inputs)(inputs)
        runners = contestants(model, inputs, Path(scratch), args)
        for run in runners.values():
            pair = [run(inputs), expected]
            if folder.name == DETECTOR:
                pair = [comparable(outputs, expected) for outputs in pair]
            check(pair[0], pair[1], args.tolerance)
        timers = [timer(partial(run, inputs)) for run in runners.values()]
        return dict(
            zip(runners, interleave(timers, args.rounds, 1 if args.batch else 3), strict=True)
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="*", default=NAMES, metavar="MODEL")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--batch", type=int, help="for the zoo, in place of each model's own")
    parser.add_argument("--peers", default="onnxruntime,openvino", metavar="A,B")
    parser.add_argument("--tolerance", type=float, default=1e-3, help="of the largest output")
    parser.add_argument(
        "--kernels", action="store_true", help="also show each kernel against its roofline"
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "--optimized", action="store_true", help="time onnxruntime before and after `tenon opt`"
    )
    mode.add_argument("--without", metavar="A,B", help="time tenon without and with these passes")
    mode.add_argument("--pipeline", metavar="FILE", help="give tenon this pipeline file")
    args = parser.parse_args()

    named = (*NAMES, DETECTOR)
    folders = [zoo_model(model) if model in named else Path(model) for model in args.models]
    print_speeds((folder.name, measure(folder, args)) for folder in folders)
    for folder in folders if args.kernels else []:
        job = [folder / "model.onnx", "--data", folder / "inputs.npz", "--threads", args.threads]
        print(f"\n{folder.name}: {tenon('bench', *job)}", end="")


if __name__ == "__main__":
    main()
