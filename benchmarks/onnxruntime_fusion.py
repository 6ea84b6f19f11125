"""Times transformers in onnxruntime: as exported, after its own transformers optimizer, and after
`tenon opt --target onnxruntime`.

    ./dev python -m benchmarks.onnxruntime_fusion [MODEL ...]
"""

import argparse
import tempfile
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


def measure(name: str, threads: int, rounds: int) -> dict[str, float]:
    folder = zoo_model(name)
    source = folder / "model.onnx"
    inputs, expected = (dict(np.load(folder / file)) for file in ("inputs.npz", "expected.npz"))
    with tempfile.TemporaryDirectory() as scratch:
        theirs, ours = Path(scratch, "theirs.onnx"), Path(scratch, "ours.onnx")
        optimizer.optimize_model(str(source), *MODELS[name]).save_model_to_file(str(theirs))
        tenon.run_passes(source, target="onnxruntime").save(ours)
        files = {"as exported": source, "its optimizer": theirs, "tenon": ours}
        runners = [open_onnxruntime(file, threads, inputs) for file in files.values()]
    check(runners[-1](inputs), expected)
    times = interleave([timer(partial(run, inputs)) for run in runners], rounds)
    return dict(zip(files, times, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="*", default=list(MODELS), metavar="MODEL")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    if unknown := [name for name in args.models if name not in MODELS]:
        parser.error(f"not among {', '.join(MODELS)}: {', '.join(unknown)}")
    print_speeds((name, measure(name, args.threads, args.rounds)) for name in args.models)


if __name__ == "__main__":
    main()
