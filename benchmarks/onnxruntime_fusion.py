"""Times transformers in onnxruntime: as exported, after its own transformers optimizer, and after
`tenon opt --target onnxruntime`.

    ./dev python -m benchmarks.onnxruntime_fusion [MODEL ...]

It uses one thread, and counts that thread's own time. The three take turns, run by run.
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import tenon
from onnxruntime.transformers import optimizer

from benchmarks.runtimes import check, interleave, open_onnxruntime, print_speeds, timer
from benchmarks.zoo import zoo_model

# What the optimizer must be told: the kind of model, its number of heads, and its width.
MODELS = {
    "minilm": ("bert", 12, 384),
    "bert-base": ("bert", 12, 768),
    "gpt2": ("gpt2", 12, 768),
    "vit_b_16": ("vit", 12, 768),
}


def optimized(name: str) -> Path:
    """By onnxruntime's optimizer, which takes long, so the result is kept with the zoo."""
    folder = zoo_model(name)
    result = folder.with_name(f"{name}.optimized.onnx")
    if not result.exists():
        fused = optimizer.optimize_model(str(folder / "model.onnx"), *MODELS[name])
        fused.save_model_to_file(str(result))
    return result


def measure(name: str, rounds: int) -> dict[str, float]:
    folder = zoo_model(name)
    source = folder / "model.onnx"
    inputs, expected = (dict(np.load(folder / file)) for file in ("inputs.npz", "expected.npz"))
    with tempfile.TemporaryDirectory() as scratch:
        ours = Path(scratch, "ours.onnx")
        tenon.run_passes(source, target="onnxruntime").save(ours)
        files = {"as exported": source, "its optimizer": optimized(name), "tenon": ours}
        runners = [open_onnxruntime(file, 1, inputs) for file in files.values()]
    check(runners[-1](inputs), expected)
    timers = [timer(partial(run, inputs), time.thread_time) for run in runners]
    times = interleave(timers, rounds, least_runs=1, seconds=0)
    return dict(zip(files, times, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="*", default=list(MODELS), metavar="MODEL")
    parser.add_argument("--rounds", type=int, default=15)
    args = parser.parse_args()
    if unknown := [name for name in args.models if name not in MODELS]:
        parser.error(f"not among {', '.join(MODELS)}: {', '.join(unknown)}")
    print_speeds((name, measure(name, args.rounds)) for name in args.models)


if __name__ == "__main__":
    main()
