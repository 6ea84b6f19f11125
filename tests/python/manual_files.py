"""The models and other files that the manual's commands take for granted."""

import numpy as np

from tests.python import caffe_files, paddle_files
from tests.python.small_models import normal, save, save_rule

IMAGE = normal(1, 3, 224, 224)
CLASSIFIER = """g (float[1,3,224,224] image) => (float[1,2] scores) {
  c = Conv<strides = [2, 2]>(image, kernel)
  n = BatchNormalization(c, scale, bias, bias, scale)
  r = Relu(n)
  p = GlobalAveragePool(r)
  f = Flatten(p)
  m = MatMul(f, weight)
  scores = Add(m, offset)
}"""


def write_onnx(folder, graph=CLASSIFIER):
    weights = {"kernel": normal(4, 3, 3, 3), "scale": np.abs(normal(4)) + 1, "bias": normal(4)}
    weights |= {"weight": normal(4, 2), "offset": normal(2)}
    (folder / "cases").mkdir()
    for name in ("model.onnx", "cases/model.onnx"):
        save(folder / name, graph, **weights)
    for name in ("in", "real", "typical"):
        np.savez(folder / name, image=IMAGE)
    save_rule(folder / "mine.json", "y = Relu(x)", "z = Sub(x, x) y = Max(x, z)")


def write_onnx_with_a_default(folder):
    write_onnx(folder, CLASSIFIER.replace("image)", "image, float[2] offset)", 1))


def write_fused_onnx(folder):
    write_onnx(folder)
    graph = "g (float[1,3,224,224] image) => (y) { y = com.microsoft.QuickGelu(image) }"
    save(folder / "fused.onnx", graph)


def write_encoder(folder):
    """It stands in for the model that the first pages download."""
    inputs = "int64[N,L] input_ids, int64[N,L] attention_mask, int64[N,L] token_type_ids"
    graph = f"""g ({inputs}) => (float[N,L,4] last_hidden_state) <float two = {{2}}> {{
      words = Gather(table, input_ids)
      last_hidden_state = Pow(words, two)
    }}"""
    save(folder / "model.onnx", graph, table=normal(8000, 4))


def write_caffe(folder):
    layer = caffe_files.layer
    layers = layer("Pooling", "pooling_param { global_pooling: true }", "data", "peak", "pool")
    layers += layer("InnerProduct", "inner_product_param { num_output: 2 }", "peak", "fc", "fc")
    layers += layer("Softmax", "", "fc", "prob", "prob")
    caffe_files.write_net(folder, {"data": IMAGE}, layers).rename(folder / "deploy.prototxt")
    weights = caffe_files.caffemodel({"fc": [normal(2, 3), normal(2)]})
    (folder / "iter_9000.caffemodel").write_bytes(weights)
    np.savez(folder / "in.npz", data=IMAGE)


def write_paddle(folder):
    operator = paddle_files.operator
    block = paddle_files.variable("x", [-1, 3, -1, -1])
    block += operator("feed", {"X": "feed"}, {"Out": "x"}, col=0)
    block += operator("relu", {"X": "x"}, {"Out": "y"})
    block += operator("fetch", {"X": "y"}, {"Out": "fetch"}, col=0)
    (folder / "ch_PP-OCRv3_det").mkdir()
    for name in ("inference.pdmodel", "ch_PP-OCRv3_det/inference.pdmodel"):
        (folder / name).write_bytes(paddle_files.field(1, block))
    np.savez(folder / "image.npz", x=IMAGE)


def write_files(page_name, folder):
    writers = {"docs/caffe.md": write_caffe, "docs/paddle-models.md": write_paddle}
    writers |= dict.fromkeys(["README.md", "docs/getting-started.md"], write_encoder)
    writers["docs/from-onnxsim.md"] = write_onnx_with_a_default
    writers["docs/published-models.md"] = write_fused_onnx
    writers.get(page_name, write_onnx)(folder)
    # It stands in for a vendor's compiler, and accepts any model that is there.
    (folder / "trtexec").write_text('#!/bin/sh\ntest -s "${1#--onnx=}"\n')
    (folder / "trtexec").chmod(0o755)
