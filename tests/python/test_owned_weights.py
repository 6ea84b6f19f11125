"""What the module has loaded does not depend on the model's files any more."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

from tests.python.caffe_files import layer, write_net
from tests.python.paddle_files import operator, program, record, variable
from tests.python.small_models import normal, parse

W = normal(2, 8192)
# In a process of its own, since the fault that it looks for kills the process.
SCRIPT = """
import pathlib, sys, numpy, tenon
model, harm = sys.argv[1:]
predictor = tenon.create_predictor(model, threads=1)
optimized = tenon.run_passes(model)
for path in pathlib.Path().iterdir():
    if harm == "delete":
        path.unlink()
    else:
        path.write_bytes(bytes(path.stat().st_size if harm == "overwrite" else 0))
x = numpy.arange(6, dtype=numpy.float32).reshape(3, 2)
numpy.savez("out", *(predictor.clone().run({"x": x[:n]})["y"] for n in (1, 3)))
optimized.save("out.onnx")
"""
X = np.arange(6, dtype=np.float32).reshape(3, 2)


def onnx_model():
    # Unlike a MatMul's, a Mul's weights are not packed, but read where they lie.
    body = "r = Unsqueeze(x, last) p = Mul(r, w) y = ReduceSum<keepdims = 0>(p, one)"
    return parse(f"g (float[N,2] x) => (y) {{ {body} }}", w=W, last=[2], one=[1])


def embedded(folder):
    # The padding moves the weights to where they are aligned, and so could be left in the file.
    model = onnx_model()
    while model.SerializeToString().find(W.tobytes()) % 4:
        model.doc_string += " "
    onnx.save(model, folder / "m.onnx")
    return "m.onnx"


def external(folder):
    onnx.save(onnx_model(), folder / "m.onnx", save_as_external_data=True, location="m.data")
    return "m.onnx"


def paddle(folder):
    product = operator("mul", {"X": "x", "Y": "w"}, {"Out": "y"})
    (folder / "p.pdmodel").write_bytes(program(variable("w", W.shape, True), product, batch=1))
    (folder / "p.pdiparams").write_bytes(record(W))
    return "p.pdmodel"


def caffe(folder):
    dense = layer("InnerProduct", "inner_product_param { num_output: 8192 bias_term: false }")
    return write_net(folder, {"x": (1, 2)}, dense, {"it": [W.T]})


@pytest.mark.parametrize(
    ("write", "harm"),
    [
        (embedded, "overwrite"),
        (embedded, "truncate"),
        (external, "overwrite"),
        (external, "truncate"),
        (paddle, "overwrite"),
        (paddle, "delete"),
        (caffe, "overwrite"),
        (caffe, "delete"),
    ],
)
def test_the_files_may_change_once_a_model_is_loaded(tmp_path, ort, write, harm):
    subprocess.run([sys.executable, "-c", SCRIPT, write(tmp_path), harm], cwd=tmp_path, check=True)
    results = np.load(tmp_path / "out.npz")
    np.testing.assert_allclose(results["arr_0"], X[:1] @ W, atol=1e-5)
    np.testing.assert_allclose(results["arr_1"], X @ W, atol=1e-5)
    saved = ort(tmp_path / "out.onnx", {"x": X[:1]})["y"]
    np.testing.assert_allclose(saved, X[:1] @ W, atol=1e-5)
