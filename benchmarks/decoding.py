"""Times greedy decoding with distilgpt2's key/value cache, which has a new shape at every step.

Both runtimes must give the same tokens. It downloads the model once. Run it on a quiet machine:

    ./dev build && ./dev python -m benchmarks.decoding
"""

import argparse
import os
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.runtimes import OPENERS, Runner, interleave, print_speeds, timer

CHECKPOINT = "distilbert/distilgpt2"
LAYERS, HEADS, HEAD_SIZE = 6, 12, 64
CACHES = [f"{kind}{layer}" for layer in range(LAYERS) for kind in ("key", "value")]


def export_distilgpt2(folder: Path) -> None:
    import torch
    import transformers

    class Step(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.net = transformers.GPT2LMHeadModel.from_pretrained(
                CHECKPOINT, attn_implementation="eager"
            )

        def forward(self, ids: torch.Tensor, *past: torch.Tensor) -> tuple[torch.Tensor, ...]:
            cache = transformers.DynamicCache()
            for layer in range(LAYERS):
                cache.update(past[2 * layer], past[2 * layer + 1], layer)
            # The library's own mask uses vmap, which cannot be traced.
            seen = torch.arange(past[0].shape[2] + ids.shape[1])
            position = seen[past[0].shape[2] :]
            mask = torch.where(seen <= position[:, None], 0.0, torch.finfo(torch.float32).min)
            result = self.net(
                ids,
                past_key_values=cache,
                attention_mask=mask[None, None],
                position_ids=position[None],
            )
            return result.logits, *(
                t for pair in result.past_key_values.to_legacy_cache() for t in pair
            )

    axes = {"ids": {0: "batch", 1: "sequence"}} | {
        f"past_{name}": {0: "batch", 2: "past"} for name in CACHES
    }
    torch.onnx.export(
        Step().eval(),
        (
            torch.ones(1, 3, dtype=torch.int64),
            *(torch.zeros(1, HEADS, 2, HEAD_SIZE) for _ in CACHES),
        ),
        folder / "model.onnx",
        input_names=list(axes),
        output_names=["logits", *CACHES],
        dynamic_axes=axes,
        opset_version=17,
        dynamo=False,
    )


def decode(step: Runner, count: int) -> list[int]:
    """After "The meaning of life is", from an empty cache."""
    feeds = {f"past_{name}": np.zeros((1, HEADS, 0, HEAD_SIZE), np.float32) for name in CACHES}
    feeds["ids"] = np.array([[464, 3616, 286, 1204, 318]])
    tokens: list[int] = []
    while len(tokens) < count:
        outputs = step(feeds)
        tokens.append(int(outputs["logits"][0, -1].argmax()))
        feeds = {f"past_{name}": outputs[name] for name in CACHES} | {
            "ids": np.array([tokens[-1:]])
        }
    return tokens


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--tokens", type=int, default=256)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    model = Path(os.environ["TENON_CACHE"]) / "distilgpt2" / "model.onnx"
    if not model.exists():
        model.parent.mkdir(exist_ok=True)
        export_distilgpt2(model.parent)
    jobs = {
        name: partial(decode, OPENERS[name](model, args.threads, None), args.tokens)
        for name in ("onnxruntime", "tenon")
    }
    np.testing.assert_array_equal(jobs["tenon"](), jobs["onnxruntime"]())
    times = interleave([timer(job) for job in jobs.values()], args.rounds, least_runs=1)
    print_speeds([(f"distilgpt2, {args.tokens} tokens", dict(zip(jobs, times, strict=True)))])


if __name__ == "__main__":
    main()
