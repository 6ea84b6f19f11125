"""Layers as `paddle.jit.save` writes them, which is how Paddle 3's users export a model."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

KINDS = ["GRU", "LSTM", "SimpleRNN"]


def save_layers(folder):
    import paddle

    class Net(paddle.nn.Layer):
        def __init__(self, kind):
            super().__init__()
            self.layer = getattr(paddle.nn, kind)(4, 3, 2, "bidirect")

        def forward(self, x):
            return self.layer(x)[0]

    paddle.seed(0)
    x = np.random.default_rng(0).standard_normal((3, 7, 4), np.float32)
    for kind in KINDS:
        net = Net(kind)
        net.eval()
        np.savez(folder / f"{kind}.npz", x=x, y=net(paddle.to_tensor(x)).numpy())
        spec = [paddle.static.InputSpec([-1, -1, 4], "float32", "x")]
        paddle.jit.save(net, str(folder / kind), input_spec=spec)


def make(folder):
    subprocess.run([sys.executable, __file__, folder], check=True, capture_output=True)


@pytest.mark.parametrize("kind", KINDS)
def test_a_recurrent_layer_whose_dropout_state_is_declared_but_not_saved(tenon, exported, kind):
    program = exported(make) / f"{kind}.json"
    assert "__non_persistable" in program.read_text()
    case = np.load(program.with_suffix(".npz"))
    (y,) = tenon.run(program, {"x": case["x"]}, "--threads=1").values()
    np.testing.assert_allclose(y, case["y"], atol=2e-5)


if __name__ == "__main__":
    save_layers(Path(sys.argv[1]))
