"""How many times as long a run takes when a group of passes is deleted from the CPU's list.

Outputs are checked first, and all the lists take turns. Run it on a quiet machine:

    ./dev build && ./dev python -m benchmarks.ablation [MODEL ...]
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.runtimes import check, interleave, open_tenon, timer
from benchmarks.zoo import NAMES, zoo_model

GROUPS = {
    "Folding": "shape_arithmetic constant_folding",
    "Weights": "conv_bn_fuse conv_affine_fuse matmul_affine_fuse fc_fuse",
    "Formulas": "layer_norm_fuse gelu_fuse silu_fuse",
    "Attention": "multihead_matmul_fuse embedding_eltwise_layernorm_fuse skip_layernorm_fuse",
    "Epilogues": "conv_elementwise_add_act_fuse fc_elementwise_add_act_fuse",
    "Rows": "cpu_expand_depthwise_fuse",
    "Winograd": "cpu_winograd",
    "Layout": "cpu_layout",
}


def slowdowns(folder: Path, threads: int, rounds: int) -> list[float]:
    """Without each group, then without any pass."""
    inputs, expected = (dict(np.load(folder / name)) for name in ("inputs.npz", "expected.npz"))
    open_with = partial(open_tenon, folder / "model.onnx", threads, inputs)
    deletions = ([{"delete": f"{name}_pass"} for name in each.split()] for each in GROUPS.values())
    runners = [open_with(), *(open_with(edits=edits) for edits in deletions), open_with(passes=[])]
    for run in runners:
        check(run(inputs), expected)
    whole, *others = interleave([timer(partial(run, inputs)) for run in runners], rounds, 1, 0.1)
    return [time / whole for time in others]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="*", default=NAMES, metavar="MODEL")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()

    print(f"| Model | {' | '.join(GROUPS)} | All |\n|---|" + "--:|" * (len(GROUPS) + 1))
    for model in args.models:
        folder = zoo_model(model) if model in NAMES else Path(model)
        cells = (f"{ratio:.2f}" for ratio in slowdowns(folder, args.threads, args.rounds))
        print(f"| {folder.name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
