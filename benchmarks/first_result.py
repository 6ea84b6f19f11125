"""Time from opening a model to its first result, and the process's peak of memory.

Each try is a fresh Python process, whose imports are not timed. Runtimes take turns, and each keeps
its best. Run it on a quiet machine:

    ./dev build && ./dev python -m benchmarks.first_result [MODEL ...]
"""

import argparse
import multiprocessing
import re
import time
from pathlib import Path

import numpy as np

from benchmarks.runtimes import OPENERS, check, import_runtime
from benchmarks.zoo import zoo_model


def first_result(runtime: str, folder: Path, threads: int) -> tuple[float, float]:
    """Seconds and megabytes."""
    import_runtime(runtime)
    inputs = dict(np.load(folder / "inputs.npz"))
    start = time.perf_counter()
    outputs = OPENERS[runtime](folder / "model.onnx", threads, inputs)(inputs)
    seconds = time.perf_counter() - start
    check(outputs, dict(np.load(folder / "expected.npz")))
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return seconds, int(kilobytes) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="*", default=["resnet50", "bert-base"], metavar="MODEL")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    print("| Model | " + " | ".join(OPENERS) + " |\n|---|" + "--:|" * len(OPENERS))
    for model in args.models:
        tries: dict[str, list[tuple[float, float]]] = {runtime: [] for runtime in OPENERS}
        for runtime in list(OPENERS) * args.rounds:
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                tries[runtime].append(
                    pool.apply(first_result, (runtime, zoo_model(model), args.threads))
                )
        cells = ["{:.2f} s, {:.0f} MB".format(*np.min(each, axis=0)) for each in tries.values()]
        print(f"| {model} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
