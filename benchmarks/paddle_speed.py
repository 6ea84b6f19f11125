"""Times tenon beside Paddle Inference with oneDNN, in float32, at equal threads.

Rounds alternate and outputs are checked first, as in cpu_speed. Run it on a quiet machine:

    ./dev build && ./dev python -m benchmarks.paddle_speed FOLDER ...

A FOLDER has inference.pdmodel, inference.pdiparams, inputs.npz and expected.npz.
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from paddle import inference

from benchmarks.cpu_speed import Timer, check, interleave, tenon


def tenon_timer(folder: Path, scratch: Path, threads: int) -> Timer:
    job = [folder / "inference.pdmodel", "--data", folder / "inputs.npz", "--threads", threads]
    tenon("run", *job, "-o", scratch / "out.npz")
    check(folder, dict(np.load(scratch / "out.npz")))
    return lambda runs: float(
        json.loads(tenon("bench", *job, "--runs", runs, "--json"))["median_ms"]
    )


def paddle_timer(folder: Path, threads: int) -> Timer:
    files = [str(folder / f"inference.{kind}") for kind in ("pdmodel", "pdiparams")]
    config = inference.Config(*files)
    config.disable_glog_info()
    config.enable_mkldnn()
    config.set_cpu_math_library_num_threads(threads)
    predictor = inference.create_predictor(config)
    for name, array in np.load(folder / "inputs.npz").items():
        predictor.get_input_handle(name).copy_from_cpu(array)
    predictor.run()
    names = predictor.get_output_names()
    check(folder, {name: predictor.get_output_handle(name).copy_to_cpu() for name in names})

    def once() -> float:
        start = time.perf_counter()
        predictor.run()
        return (time.perf_counter() - start) * 1e3

    return lambda runs: statistics.median(once() for _ in range(runs))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()

    print("| Model | Paddle Inference, ms | tenon, ms | Speed |\n|---|--:|--:|--:|")
    ratios: list[float] = []
    for folder in args.folders:
        with tempfile.TemporaryDirectory() as scratch:
            timers = [
                paddle_timer(folder, args.threads),
                tenon_timer(folder, Path(scratch), args.threads),
            ]
            baseline, measured = interleave(timers, args.rounds)
        ratios.append(baseline / measured)
        print(f"| {folder.name} | {baseline:.3g} | {measured:.3g} | {ratios[-1]:.2f} |", flush=True)
    print(f"| geometric mean | | | {statistics.geometric_mean(ratios):.2f} |")


if __name__ == "__main__":
    main()
