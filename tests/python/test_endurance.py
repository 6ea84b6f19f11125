"""A predictor that serves for long, on two threads and ever new sizes."""

import resource
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tenon

from tests.python.small_models import normal, parse

KERNEL, WEIGHT = normal(8, 4, 1, 3), normal(8, 8, seed=1)
GRAPH = """g (float[batch,4,1,width] x) => (y) {
  c = Conv<pads = [0, 1, 0, 1]>(x, kernel)
  r = Relu(c)
  t = Transpose<perm = [0, 2, 3, 1]>(r)
  p = MatMul(t, weight)
  y = Softmax(p) }"""


def expected(x):
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0)] * 3 + [(1, 1)]), 3, 3)
    features = np.maximum(np.einsum("bchwk,ock->bhwo", windows, KERNEL[:, :, 0]), 0)
    powers = np.exp(features.astype(np.float64) @ WEIGHT)
    return powers / powers.sum(-1, keepdims=True)


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def test_10000_runs_are_right_and_take_no_more_memory():
    predictor = tenon.create_predictor(parse(GRAPH, kernel=KERNEL, weight=WEIGHT), threads=1)
    predictors, shapes = [predictor, predictor.clone()], set()

    def serve(runner, seed):
        rng = np.random.default_rng(seed)
        for _ in range(1000):
            x = rng.standard_normal((rng.integers(1, 9), 4, 1, rng.integers(1, 400)), np.float32)
            shapes.add(x.shape)
            assert np.abs(runner.run({"x": x})["y"] - expected(x)).max() < 1e-4

    resident = []
    with ThreadPoolExecutor(2) as pool:
        for turn in range(5):
            list(pool.map(serve, predictors, [2 * turn, 2 * turn + 1]))
            resident.append(resident_bytes())
    print(f"{len(shapes)} shapes; resident MB: {[size // 10**6 for size in resident]}")
    assert len(shapes) > 3000
    # The first 4,000 runs fill the caches. After that, 1 kB lost in each run would show.
    assert resident[-1] - resident[1] < 5 * 10**6
