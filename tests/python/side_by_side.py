"""side_by_side.py MODEL.onnx NAME...: imports these libraries in order, and then runs each.

Each also works as soon as it is imported, so that what it loads late is there before the next.
"""

import importlib
import sys

import numpy as np

MODEL, *NAMES = sys.argv[1:]
IMAGE = np.random.default_rng(0).normal(size=(64, 1, 2, 2)).astype(np.float32)


def softsign(x):
    return x / (abs(x) + 1)


def by_numpy():
    mean = IMAGE.mean((2, 3))
    return softsign(np.hstack([mean - 1, 1 - mean]))


def by_onnx(onnx):
    model = onnx.shape_inference.infer_shapes(onnx.load(MODEL))
    onnx.checker.check_model(model, full_check=True)
    evaluator = importlib.import_module("onnx.reference").ReferenceEvaluator(model)
    return evaluator.run(None, {"image": IMAGE})[0]


def by_onnxruntime(onnxruntime):
    return onnxruntime.InferenceSession(MODEL).run(None, {"image": IMAGE})[0]


def by_torch(torch):
    torch.set_num_threads(2)
    kernel = torch.tensor([1.0, -1.0]).reshape(2, 1, 1, 1)
    mean = torch.nn.functional.conv2d(torch.from_numpy(IMAGE), kernel).mean((2, 3))
    return softsign(mean + torch.tensor([-1, 1])).numpy()


def by_tenon(tenon):
    assert "<svg" in tenon.load(MODEL).to_svg()
    try:
        tenon.load(b"not a model")
        sys.exit("tenon read what is not a model")
    except tenon.InvalidArgument:
        return tenon.create_predictor(MODEL, threads=2).run({"image": IMAGE})["scores"]


for name in NAMES * 2:
    scores = globals()[f"by_{name}"](importlib.import_module(name))
    np.testing.assert_allclose(scores, by_numpy(), atol=1e-5, err_msg=name)
