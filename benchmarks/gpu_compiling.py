"""Counts the kernels that a GPU target compiles as sizes change, and checks each result.

A model with inputs named `past...` decodes: a prompt, and then a token at a time, with its cache
fed back. Any other is given sequences of many lengths. With no model, it takes distilgpt2 (which
`benchmarks.decoding` exports) and the zoo's minilm:

    ./dev python -m benchmarks.gpu_compiling --target opencl
"""

import argparse
import json
import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tenon

from benchmarks.runtimes import Arrays, open_onnxruntime
from benchmarks.zoo import zoo_model

PROMPT = 5
LENGTHS = [19, 33, *(length for length in range(1, 40) if length not in (19, 33)), 64, 65, 128]


class Builds(logging.Handler):
    """How many kernels each of the device's builds had."""

    def __init__(self) -> None:
        super().__init__()
        self.sizes: list[int] = []

    def emit(self, record: logging.LogRecord) -> None:
        if found := re.search(r"(\d+) (OpenCL|CUDA) kernels in", record.getMessage()):
            self.sizes.append(int(found[1]))


def token_feeds(names: list[str], batch: int, past: int, length: int) -> Arrays:
    ids = np.random.default_rng(past + length).integers(1, 50, (batch, length))
    feeds = {
        "ids": ids,
        "input_ids": ids,
        "token_type_ids": ids % 2,
        "position_ids": np.tile(np.arange(past, past + length), (batch, 1)),
        "attention_mask": np.ones((batch, past + length), np.int64),
    }
    return {name: feeds[name] for name in names if name in feeds}


def empty_cache(batch: int, shape: Any, dtype: Any) -> Any:
    return np.zeros((batch, shape[1], 0, shape[3]), dtype)


def past_ports(predictor: tenon.Predictor) -> list[tenon.Port]:
    return [port for port in predictor.input_ports if port.name.startswith("past")]


def first_cache(predictor: tenon.Predictor, batch: int) -> dict[str, Any]:
    return {port.name: empty_cache(batch, port.shape, port.dtype) for port in past_ports(predictor)}


def next_cache(predictor: tenon.Predictor, results: dict[str, Any]) -> dict[str, Any]:
    """A step's results but the logits, under the names that the next step takes them by."""
    pairs = zip(past_ports(predictor), predictor.output_ports[1:], strict=True)
    return {past.name: results[present.name] for past, present in pairs}


def errors(model: Path, args: argparse.Namespace) -> Iterator[float]:
    """Runs each step, and gives its largest difference from onnxruntime, relative to the output."""
    predictor = tenon.create_predictor(model, target=args.target, threads=1)
    oracle = open_onnxruntime(model, 1, None)
    names = [port.name for port in predictor.input_ports]
    ours = theirs = first_cache(predictor, args.batch)
    is_decoder = bool(ours)
    past = 0
    for length in [PROMPT] + [1] * (args.tokens + 1) if is_decoder else LENGTHS:
        feeds = token_feeds(names, args.batch, past, length)
        actual, expected = predictor.run(feeds | ours), oracle(feeds | theirs)
        worst = [np.abs(actual[name] - y).max() / np.abs(y).max() for name, y in expected.items()]
        yield float(np.max(worst))
        if is_decoder:
            past += length
            ours, theirs = next_cache(predictor, actual), next_cache(predictor, expected)


def measure(model: Path, args: argparse.Namespace, builds: Builds) -> dict[str, Any]:
    steps, worst = [], []
    for error in errors(model, args):
        steps.append(builds.sizes)
        worst.append(error)
        builds.sizes = []
    return {
        "model": str(model),
        "steps": len(steps),
        "kernels_in_first_two_steps": sum(map(sum, steps[:2])),
        "further_kernels": sum(map(sum, steps[2:])),
        "most_builds_in_a_step": max(map(len, steps)),
        "error": float(np.max(worst)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--target", default="opencl")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--tokens", type=int, default=64)
    args = parser.parse_args()
    builds, logger = Builds(), logging.getLogger("tenon")
    logger.addHandler(builds)
    logger.setLevel(logging.INFO)
    for model in args.models or [
        Path(os.environ["TENON_CACHE"]) / "distilgpt2" / "model.onnx",
        zoo_model("minilm") / "model.onnx",
    ]:
        print(json.dumps(measure(model, args, builds)))


if __name__ == "__main__":
    main()
