"""Measures the host's share of a token on a GPU target: the CPU time of one step of decoding.

With no GPU, the mock driver stands in for one. In its dry mode it runs no kernel:

    MOCK_CUDA_DRY=1 LD_LIBRARY_PATH=MOCKS ./dev python -m benchmarks.gpu_planning MODEL...
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import tenon

from benchmarks.gpu_compiling import PROMPT, first_cache, next_cache, token_feeds


def milliseconds_per_token(model: Path, target: str, tokens: int) -> float:
    predictor = tenon.create_predictor(model, target=target, threads=1)
    names = [port.name for port in predictor.input_ports]
    cache = first_cache(predictor, 1)
    past, seconds = 0, []
    for length in [PROMPT] + [1] * tokens:
        feeds = token_feeds(names, 1, past, length) | cache
        start = time.thread_time()
        results = predictor.run(feeds)
        seconds.append(time.thread_time() - start)
        cache = next_cache(predictor, results)
        past += length
    return 1000 * float(np.median(seconds))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--target", default="cuda")
    parser.add_argument("--tokens", type=int, default=32)
    args = parser.parse_args()
    for model in args.models:
        host_ms = milliseconds_per_token(model, args.target, args.tokens)
        print(json.dumps({"model": str(model), "host_ms_per_token": round(host_ms, 2)}))


if __name__ == "__main__":
    main()
