"""Times tenon beside onnxruntime with all its optimisations, in float32.

Rounds of the two alternate, so that a change in the machine's speed falls on both. Each figure is
the median of the rounds' medians. Outputs are checked first. Run it on a quiet machine:

    ./dev build && ./dev python -m benchmarks.cpu_speed [MODEL ...]

A MODEL is a name from the zoo, or a folder with model.onnx, inputs.npz and expected.npz.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime

from benchmarks.zoo import NAMES, zoo_model

TENON = os.environ["TENON_BIN"]
ROUND_SECONDS = 0.6
# Long enough for idle worker threads to stop spinning.
PAUSE_SECONDS = 0.2

# Takes a number of runs, and returns their median in milliseconds.
Timer = Callable[[int], float]


def tenon(*arguments: object) -> str:
    command = [TENON, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def check(folder: Path, outputs: dict[str, np.ndarray]) -> None:
    for name, expected in np.load(folder / "expected.npz").items():
        tolerance = 1e-3 * float(np.abs(expected).max())
        np.testing.assert_allclose(outputs[name], expected, rtol=0, atol=tolerance)


def tenon_timer(folder: Path, scratch: Path, threads: int, *flags: str) -> Timer:
    job = [folder / "model.onnx", "--data", folder / "inputs.npz", "--threads", threads, *flags]
    tenon("run", *job, "-o", scratch / "out.npz")
    check(folder, dict(np.load(scratch / "out.npz")))
    return lambda runs: float(
        json.loads(tenon("bench", *job, "--runs", runs, "--json"))["median_ms"]
    )


def onnxruntime_timer(folder: Path, model: Path, threads: int) -> Timer:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(str(model), options)
    inputs = dict(np.load(folder / "inputs.npz"))
    names = [output.name for output in session.get_outputs()]
    check(folder, dict(zip(names, session.run(names, inputs), strict=True)))

    def once() -> float:
        start = time.perf_counter()
        session.run(names, inputs)
        return (time.perf_counter() - start) * 1e3

    return lambda runs: statistics.median(once() for _ in range(runs))


def interleave(timers: list[Timer], rounds: int) -> list[float]:
    runs = max(3, round(ROUND_SECONDS * 1e3 / timers[0](3)))
    medians: list[list[float]] = [[] for _ in timers]
    for _ in range(rounds):
        for timer, results in zip(timers, medians, strict=True):
            time.sleep(PAUSE_SECONDS)
            results.append(timer(runs))
    return [statistics.median(results) for results in medians]


def contestants(folder: Path, scratch: Path, args: argparse.Namespace) -> dict[str, Timer]:
    """The baseline, then what is measured against it."""
    if args.without:
        return {
            f"without {args.without}": tenon_timer(
                folder, scratch, args.threads, "--skip", args.without
            ),
            "with it": tenon_timer(folder, scratch, args.threads),
        }
    baseline = onnxruntime_timer(folder, folder / "model.onnx", args.threads)
    if not args.optimized:
        flags = ["--pipeline", args.pipeline] if args.pipeline else []
        return {
            "onnxruntime": baseline,
            "tenon": tenon_timer(folder, scratch, args.threads, *flags),
        }
    tenon("opt", folder / "model.onnx", "-o", scratch / "small.onnx")
    optimized = onnxruntime_timer(folder, scratch / "small.onnx", args.threads)
    return {"onnxruntime on the original": baseline, "on tenon's result": optimized}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="*", default=NAMES, metavar="MODEL")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "--optimized", action="store_true", help="time onnxruntime before and after `tenon opt`"
    )
    mode.add_argument("--without", metavar="PASS", help="time tenon without and with a pass")
    mode.add_argument("--pipeline", metavar="FILE", help="give tenon this pipeline file")
    args = parser.parse_args()

    ratios: list[float] = []
    for model in args.models:
        folder = zoo_model(model) if model in NAMES else Path(model)
        with tempfile.TemporaryDirectory() as scratch:
            timers = contestants(folder, Path(scratch), args)
            baseline, measured = interleave(list(timers.values()), args.rounds)
        if not ratios:
            print("| Model | " + " | ".join(f"{name}, ms" for name in timers) + " | Speed |")
            print("|---|--:|--:|--:|")
        ratios.append(baseline / measured)
        print(f"| {folder.name} | {baseline:.3g} | {measured:.3g} | {ratios[-1]:.2f} |", flush=True)
    print(f"| geometric mean | | | {statistics.geometric_mean(ratios):.2f} |")


if __name__ == "__main__":
    main()
