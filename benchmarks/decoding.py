"""Times language models with their key/value caches, through each runtime's plain Python call.

smollm2_q4 reads a prompt and then generates. With `--llama-bench`, so does llama.cpp, on the same
weights. distilgpt2 is a standard float32 export. Each is made once. Run it on a quiet machine:

    ./dev build && ./dev python -m benchmarks.decoding
"""

import argparse
import json
import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.gguf_twin import write_gguf
from benchmarks.runtimes import OPENERS, Arrays, Runner, interleave, open_tenon, print_speeds, timer
from benchmarks.zoo import zoo_model

RUNTIMES = ("onnxruntime", "tenon")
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


def time_distilgpt2(args: argparse.Namespace) -> None:
    model = Path(os.environ["TENON_CACHE"]) / "distilgpt2" / "model.onnx"
    if not model.exists():
        model.parent.mkdir(exist_ok=True)
        export_distilgpt2(model.parent)
    jobs = {
        name: partial(decode, OPENERS[name](model, args.threads, None), args.tokens)
        for name in RUNTIMES
    }
    np.testing.assert_array_equal(jobs["tenon"](), jobs["onnxruntime"]())
    halves = open_tenon(model, args.threads, None, precision="fp16")
    timers = [timer(job) for job in (*jobs.values(), partial(decode, halves, args.tokens))]
    *times, half_time = interleave(timers, args.rounds, least_runs=1)
    print_speeds([(f"distilgpt2, {args.tokens} tokens", dict(zip(jobs, times, strict=True)))])
    print(f"\nWith --precision fp16, tenon takes {half_time:.4g} ms.")


def next_feeds(outputs: Arrays) -> Arrays:
    """For the likeliest token."""
    feeds = {name.replace("present", "past_key_values"): array for name, array in outputs.items()}
    token = feeds.pop("logits")[0, -1].argmax()
    mask = np.ones((1, outputs["present.0.key"].shape[2] + 1), np.int64)
    return feeds | {"input_ids": np.array([[token]]), "attention_mask": mask}


def generate(step: Runner, feeds: Arrays, count: int) -> None:
    for _ in range(count):
        feeds = next_feeds(step(feeds))


def read_json(*command: object) -> Any:
    return json.loads(
        subprocess.run(list(map(str, command)), check=True, capture_output=True).stdout
    )


def llama_speeds(args: argparse.Namespace, model: Path, folder: Path) -> list[float]:
    write_gguf(model, folder / "model.gguf")
    common = ["-m", folder / "model.gguf", "-t", args.threads, "-r", args.rounds, "-o", "json"]
    tests = (["-p", args.prompt, "-n", 0], ["-p", 0, "-n", args.tokens, "-d", args.prompt])
    results = [read_json(args.llama_bench, *common, *test)[0] for test in tests]
    return [float(np.median(result["samples_ts"])) for result in results]


def time_smollm2(args: argparse.Namespace) -> None:
    model = zoo_model("smollm2_q4") / "model.onnx"
    prompt = dict(np.load(model.with_name("inputs.npz")))
    prompt["input_ids"] = np.resize(prompt["input_ids"], (1, args.prompt))
    prompt["attention_mask"] = np.ones_like(prompt["input_ids"])
    steps = [OPENERS[name](model, args.threads, None) for name in RUNTIMES]
    starts = [next_feeds(step(prompt)) for step in steps]
    np.testing.assert_array_equal(starts[1]["input_ids"], starts[0]["input_ids"])
    reading = interleave(
        [timer(partial(step, prompt)) for step in steps], args.rounds, least_runs=1
    )
    jobs = [partial(generate, *pair, args.tokens) for pair in zip(steps, starts, strict=True)]
    writing = interleave([timer(job) for job in jobs], args.rounds, least_runs=1)
    speeds = {
        name: [1e3 * args.prompt / read, 1e3 * args.tokens / written]
        for name, read, written in zip(RUNTIMES, reading, writing, strict=True)
    }
    with tempfile.TemporaryDirectory() as folder:
        if args.llama_bench:
            speeds = {"llama.cpp": llama_speeds(args, model, Path(folder))} | speeds
        data = Path(folder, "step.npz")
        np.savez(data, allow_pickle=False, **starts[1])
        flags = ["--data", data, "--threads", args.threads, "--runs", 1, "--json"]
        machine = read_json(os.environ["TENON_BIN"], "bench", model, *flags)

    print(f"| smollm2_q4, tokens a second | {' | '.join(speeds)} | Over onnxruntime |")
    print("|---|" + "--:|" * (len(speeds) + 1))
    for row, title in enumerate([f"A prompt of {args.prompt}", f"The next {args.tokens}"]):
        cells = " | ".join(f"{values[row]:.0f}" for values in speeds.values())
        print(f"| {title} | {cells} | {speeds['tenon'][row] / speeds['onnxruntime'][row]:.2f} |")
    cache = sum(array.nbytes for name, array in starts[1].items() if name.startswith("past"))
    read = machine["working_set_bytes"] + cache * (1 + args.tokens / 2 / args.prompt)
    rate, peak = read * speeds["tenon"][1] / 1e9, machine["peak_gigabytes_per_second"]
    print(
        f"\nA token reads {read / 1e6:.0f} MB of weights and cache: {rate:.0f} GB/s, "
        f"or {rate / peak:.0%} of the {peak:.0f} GB/s that `tenon bench` measures.\n"
    )


MODELS = {"smollm2_q4": time_smollm2, "distilgpt2": time_distilgpt2}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", choices=MODELS, help="by default, both")
    parser.add_argument("--prompt", type=int, default=256)
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--llama-bench", type=Path, help="llama.cpp's program of that name")
    args = parser.parse_args()
    for name in [args.model] if args.model else MODELS:
        MODELS[name](args)


if __name__ == "__main__":
    main()
