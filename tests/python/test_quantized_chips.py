"""Quantised models on profiles, with onnxruntime as oracle."""

import json
import random

import jsonschema
import numpy as np
import onnx
import pytest

from benchmarks.zoo import zoo_model
from tests.python.small_models import normal, save
from tests.python.test_accelerators import ROOT, chain, classifier, partition, write_profile

OPERATORS = ["Add", "AveragePool", "Clip", "Concat", "Conv", "Flatten", "Gemm", "GlobalAveragePool"]
OPERATORS += ["MatMul", "MaxPool", "Mul", "Pad", "Relu", "Reshape", "Sigmoid", "Slice", "Transpose"]
ALIGNED = {
    "names": ["Conv", "Gemm", "MatMul"],
    "limits": [{"limit": name, "multiple_of": 8} for name in ("channels", "output_channels")],
}


def npu(tenon, rows=(), without=(), **scheme):
    profile = {
        "quantized": {"activations": "uint8", "weights": "int8", **scheme},
        "operators": [op for op in OPERATORS if op not in without] + list(rows),
    }
    jsonschema.validate(profile, json.loads((ROOT / "docs/profile.schema.json").read_text()))
    return write_profile(tenon, profile)


def on_device(parts):
    return [part for part in parts if part["device"] != "host"]


def border_types(part):
    ports = [*part["model"].graph.input, *part["model"].graph.output]
    return {onnx.helper.tensor_dtype_to_np_dtype(p.type.tensor_type.elem_type).name for p in ports}


class Network:
    """A random network, in the spellings of several quantisers. Its scales are powers of two, so
    that float32 is exact and every right rewrite gives the same bits."""

    def __init__(self, seed, symmetric=False):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.symmetric = symmetric
        self.levels = self.random.choice([np.int8, np.uint8])
        self.lines, self.constants = [], {}
        x, self.channels = self.round("x"), 3
        layers = [self.conv, self.conv, self.depthwise, self.residual, self.concat, self.qlinear]
        for layer in [self.conv, *self.random.choices([*layers, self.move], k=4)]:
            x = layer(x)
        self.lines.append(f"y = Identity({self.dense(x)})")

    def save(self, path):
        text = "g (float[1,3,4,4] x) => (float[1,5] y) {" + "\n".join(self.lines) + "}"
        return save(path, text, **self.constants)

    def constant(self, value):
        self.constants[name := f"c{len(self.constants)}"] = value
        return name

    def node(self, op, *operands):
        self.lines.append(f"v{len(self.lines)} = {op}({', '.join(operands)})")
        return f"v{len(self.lines) - 1}"

    def grid(self):
        lowest = np.iinfo(self.levels).min
        zero = lowest + (128 if self.symmetric else self.random.choice([0, 90, 128]))
        scale = np.float32(self.random.choice([1 / 8, 1 / 16]))
        return self.constant(scale), self.constant(self.levels(zero))

    def round(self, x, grid=None):
        grid = grid or self.grid()
        return self.node("DequantizeLinear", self.node("QuantizeLinear", x, *grid), *grid)

    def weights(self, *shape):
        levels = self.numbers.integers(-8, 9, shape)
        scales = (2.0 ** self.numbers.integers(-5, -3, shape[0])).astype(np.float32)
        style = self.random.choice(["int8", "uint8", "float"])
        zeros = (
            np.full(shape[0], 128, np.uint8) if style == "uint8" else np.zeros(shape[0], np.int8)
        )
        grid = self.constant(scales), self.constant(zeros)
        if style == "float":
            reals = self.constant((levels / 16).astype(np.float32))
            return self.node("QuantizeLinear<axis=0>", reals, *grid), *grid
        return self.constant((levels + int(zeros[0])).astype(zeros.dtype)), *grid

    def bias(self, size):
        levels = self.numbers.integers(-99, 99, size, np.int32)
        if self.random.random() < 0.5:
            return self.constant((levels / 64).astype(np.float32))
        return self.node(
            "DequantizeLinear", self.constant(levels), self.constant(np.float32(1 / 64))
        )

    def clamp(self, x):
        bounds = (
            self.constant(np.float32(0)),
            self.constant(np.float32(self.random.choice([6, 99]))),
        )
        style = self.random.choice(["none", "relu", "clip"])
        return (
            x
            if style == "none"
            else self.node(*(("Relu", x) if style == "relu" else ("Clip", x, *bounds)))
        )

    def conv(self, x, outputs=None, groups=1):
        outputs = outputs or self.random.choice([3, 5, 8])
        w = self.node(
            "DequantizeLinear<axis=0>", *self.weights(outputs, self.channels // groups, 3, 3)
        )
        y = self.clamp(self.node(f"Conv<pads=[1,1,1,1], group={groups}>", x, w, self.bias(outputs)))
        self.channels = outputs
        return self.round(self.move(y) if self.random.random() < 0.3 else y)

    def depthwise(self, x):
        return self.conv(x, self.channels, groups=self.channels)

    def residual(self, x):
        return self.round(self.clamp(self.node("Add", x, self.conv(x, self.channels))))

    def concat(self, x):
        channels = self.channels
        both = self.node("Concat<axis=1>", x, self.conv(x))
        self.channels += channels
        return self.round(both)

    def move(self, x):
        pool = "MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>"
        return self.node(self.random.choice([pool, "Transpose<perm=[0,1,3,2]>"]), x)

    def qlinear(self, x):
        before, after = self.grid(), self.grid()
        w = self.constant(self.numbers.integers(-8, 9, (4, self.channels, 1, 1), np.int8))
        w_grid = self.constant(np.float32(1 / 16)), self.constant(np.int8(0))
        levels = self.node("QuantizeLinear", x, *before)
        self.channels = 4
        y = self.node("QLinearConv", levels, *before, w, *w_grid, *after)
        return self.node("DequantizeLinear", self.move(y), *after)

    def dense(self, x):
        rows = self.node("Flatten", x)
        w = self.node("DequantizeLinear<axis=0>", *self.weights(5, 16 * self.channels))
        if self.random.random() < 0.5:
            return self.round(self.node("Gemm<transB=1>", rows, w, self.bias(5)))
        product = self.node("MatMul", rows, self.node("Transpose", w))
        return self.round(self.node("Add", product, self.bias(5)))


def split_exactly(tenon, ort, network, *flags):
    model = network.save(tenon.folder / "m.onnx")
    inputs = {"x": 3 * normal(1, 3, 4, 4)}
    parts = partition(tenon, "m.onnx", *flags)
    expected = ort(model, inputs)["y"]
    np.testing.assert_array_equal(chain(ort, parts, inputs, ["y"])["y"], expected)
    np.testing.assert_array_equal(tenon.run("m.onnx", inputs, *flags)["y"], expected)
    return parts


def seeds(quick):
    return [*range(quick), *(pytest.param(n, marks=pytest.mark.large) for n in range(quick, 100))]


@pytest.mark.parametrize("seed", seeds(4))
def test_any_spelling_becomes_one_part_between_integers(tenon, ort, seed):
    choose = random.Random(-seed).choice
    activations = choose(["int8", "uint8"])
    same_scale = {"names": ["Concat", "MaxPool"], "limits": [{"limit": "same_scale"}]}
    target = npu(
        tenon,
        rows=choose([[], [ALIGNED], [same_scale], [ALIGNED, same_scale]]),
        activations=activations,
        weights=choose(["int8", "uint8"]),
        **choose([{}, {"fused": []}, {"fused": [["Conv", "Relu"], ["MatMul", "Add"]]}]),
    )
    parts = split_exactly(tenon, ort, Network(seed), *target)
    assert [part["device"] for part in parts] == ["host", "chip", "host"]
    assert border_types(parts[1]) == {activations}
    assert {*parts[0]["ops"], *parts[2]["ops"]} == {"QuantizeLinear", "DequantizeLinear"}


@pytest.mark.parametrize("seed", seeds(2))
@pytest.mark.parametrize("lacked", ["Gemm", "MatMul"])
def test_a_chip_needs_only_one_kind_of_product(tenon, ort, lacked, seed):
    parts = split_exactly(tenon, ort, Network(seed + 300), *npu(tenon, without=[lacked]))
    assert [part["device"] for part in parts] == ["host", "chip", "host"]
    assert {*parts[0]["ops"], *parts[2]["ops"]} == {"QuantizeLinear", "DequantizeLinear"}


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose", "Gemm", "MatMul"])
def test_the_simulated_device_sums_integers_exactly(tenon, op):
    """The sums pass 2^24 and then cancel, so float32 would lose their last digits."""
    random, depth = np.random.default_rng(0), 8192
    x = np.tile(random.integers(200, 256, (3, depth // 2), np.uint8), 2)
    half = random.integers(100, 127, (depth // 2, 4), np.int8)
    w, bias = np.concatenate([half, -half]), np.int32([5, -7, 0, 90])
    w[0] -= np.int8([0, 1, 0, 1])
    scales, s = np.float32([0.3, 0.7, 1.1, 0.9]), np.float32(0.1)
    sums = (x.astype(np.int64) - 1) @ w + (0 if op == "MatMul" else bias)
    t = np.float32(0.002)
    expected = np.rint(np.float32(sums) * (s * scales / t))
    if op.startswith("Conv"):
        x, w = x[..., None], (w.T if op == "Conv" else w)[..., None]
    shape = ",".join(map(str, x.shape))
    text = f"""<ir_version: 10, opset_import: ["": 21]> g (uint8[{shape}] x) => (y) {{
      a = DequantizeLinear(x, s, z)  f = DequantizeLinear<axis={int(op != "Conv")}>(w, scales)
      b = DequantizeLinear<axis=0>(bias, units)  p = {op}(a, f{"" if op == "MatMul" else ", b"})
      y = QuantizeLinear<output_dtype=5>(p, t) }}"""
    model = onnx.parser.parse_model(text)
    constants = {"s": s, "z": np.uint8(1), "w": w, "scales": scales, "t": t}
    for name, value in (constants | {"bias": bias, "units": s * scales}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    onnx.save(onnx.shape_inference.infer_shapes(model), tenon.folder / "m.onnx")
    target = npu(tenon, ["ConvTranspose"], activations=["uint8", "int16"])
    tenon("partition", "m.onnx", "-o", "parts", *target)
    for arguments in (["m.onnx", {"x": x}, *target], ["parts", {"x": x}]):
        np.testing.assert_array_equal(tenon.run(*arguments)["y"].reshape(3, 4), expected)


@pytest.mark.parametrize("seed", seeds(2))
def test_borders_are_integers_whatever_the_chip_lacks(tenon, ort, seed):
    lacked = random.Random(seed).sample([op for op in OPERATORS if op != "Conv"], 6)
    target = npu(tenon, rows=[{**ALIGNED, "names": ["Conv"]}], without=lacked)
    parts = on_device(split_exactly(tenon, ort, Network(seed + 100), *target))
    assert parts
    assert all(border_types(part) == {"uint8"} for part in parts)


@pytest.mark.parametrize("seed", seeds(2))
def test_no_cut_follows_a_dequantize_on_a_chip_with_floats(tenon, ort, seed):
    network = Network(seed + 200, symmetric=seed % 4 != 0)
    convs = [line.split()[0] for line in network.lines if "= Conv" in line]
    parts = split_exactly(tenon, ort, network, "--target", "tensorrt", "--host", convs[-1])
    nodes = [node for part in parts for node in part["model"].graph.node]
    dequantized = {node.output[0] for node in nodes if node.op_type == "DequantizeLinear"}
    assert not dequantized & {name for part in parts for name in part["inputs"]}
    assert on_device(parts) or not network.symmetric


def layer(tenon, zero=128, weight_zero=0, tail=""):
    text = f"""g (uint8[1,8,4,4] x) => (uint8[1,8,4,4] q) {{
      a = DequantizeLinear(x, s, z)  f = DequantizeLinear<axis=0>(w, ws, wz)  c = Conv(a, f)
      {tail}  q = QuantizeLinear({"y" if tail else "c"}, s, z) }}"""
    constants = {"s": np.float32(0.1), "z": np.uint8(zero), "w": np.ones((8, 8, 1, 1), np.int8)}
    constants |= {"ws": np.arange(1, 9, dtype=np.float32), "wz": np.full(8, weight_zero, np.int8)}
    save(tenon.folder / "m.onnx", text, **constants)


def conv_limit(**limit):
    return {"rows": [{"names": ["Conv"], "limits": [limit]}]}


@pytest.mark.parametrize(
    ("model", "chip", "reason"),
    [
        (
            {"zero": 3},
            {"symmetric_activations": True},
            "must be symmetric, with the zero point 128",
        ),
        ({"weight_zero": 1}, {"symmetric_weights": True}, "'w' must be symmetric"),
        ({"weight_zero": 1}, conv_limit(limit="symmetric", operand=1), "'w' must be symmetric"),
        ({}, {"per_channel": False}, "'w' has several scales"),
        ({}, conv_limit(limit="per_tensor"), "'w' has several scales"),
        ({}, {"weights": "int16"}, "'w' is int8, and the weights of chip are int16"),
        ({}, conv_limit(limit="channels", multiple_of=16, max=8), "must be a multiple of 16"),
        ({"tail": "y = Sigmoid(c)"}, {}, "nothing is quantised inside Conv+Sigmoid"),
    ],
)
def test_a_group_is_refused_as_a_whole(tenon, model, chip, reason):
    layer(tenon, **model)
    tenon("opt", "m.onnx", "-o", "fits.onnx", *npu(tenon, fused=[["Conv", "Sigmoid"]]))
    target = npu(tenon, **chip)
    nodes = tenon.json("check", "m.onnx", *target, status=3)["nodes"]
    assert all(node["verdict"] == "unsupported" and reason in node["reason"] for node in nodes)
    assert reason in tenon("explain", "m.onnx", *target).stdout
    assert not on_device(partition(tenon, "m.onnx", *target))


def test_an_operator_may_exist_only_inside_a_pattern(tenon):
    target = npu(tenon, fused=[["Conv", "Tanh"]])
    layer(tenon, tail="y = Tanh(c)")
    tenon("check", "m.onnx", *target)
    layer(tenon, tail="p = QuantizeLinear(c, s, z)  d = DequantizeLinear(p, s, z)  y = Tanh(d)")
    assert "Tanh only inside a fused pattern" in tenon("check", "m.onnx", *target, status=3).stdout


def test_default_patterns_follow_the_operators_of_a_profile_that_extends(tenon):
    layer(tenon, tail="y = Relu(c)")
    for operators, edit, status in [
        (["Conv", "Relu"], {"without": ["Conv"]}, 3),
        (["Relu"], {"operators": ["Conv"]}, 0),
    ]:
        base = {"quantized": {"activations": "uint8", "weights": "int8"}, "operators": operators}
        (tenon.folder / "base.json").write_text(json.dumps(base))
        target = write_profile(tenon, {"extends": "base.json", **edit})
        tenon("check", "m.onnx", *target, status=status)


def test_a_float_model_is_pointed_to_the_quantiser(tenon):
    classifier(tenon)
    target = npu(tenon)
    assert "--precision int8" in tenon("check", "m.onnx", *target, status=3).stdout
    assert "--precision int8" in tenon("partition", "m.onnx", "-o", "parts", *target).stdout
    refusal = tenon("opt", "m.onnx", "-o", "out.onnx", *target, status=3)
    assert "--precision int8" in refusal.stdout + refusal.stderr


def test_a_float_model_is_quantised_for_the_chip(tenon, ort):
    text = """g (float[1,3,8,8] x) => (float[1,4] y) {
      c = Conv(x, w)  r = Relu(c)  p = MaxPool<kernel_shape=[2,2]>(r)  f = Flatten(p)
      y = MatMul(f, m) }"""
    model = save(tenon.folder / "m.onnx", text, w=normal(5, 3, 3, 3), m=normal(125, 4))
    inputs = {"x": normal(1, 3, 8, 8)}
    np.savez(tenon.folder / "x.npz", **inputs)
    flags = *npu(tenon, [ALIGNED]), "--precision", "int8", "--calibration", "x.npz"
    parts = partition(tenon, "m.onnx", *flags)
    assert [border_types(part) for part in on_device(parts)] == [{"uint8"}]
    actual, expected = chain(ort, parts, inputs, ["y"])["y"], ort(model, inputs)["y"]
    assert np.linalg.norm(actual - expected) < 0.05 * np.linalg.norm(expected)
    assert "float interface" in tenon("opt", "m.onnx", "-o", "whole.onnx", *flags).stderr
    np.testing.assert_array_equal(ort(tenon.folder / "whole.onnx", inputs)["y"], actual)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        (
            {"quantized": {"activations": "float32", "weights": "int8"}},
            "no quantised type 'float32'",
        ),
        ({"quantized": {"activations": "int8"}}, "weights"),
        ({"quantized": {"activations": "int8", "weights": "int8", "fused": [["Conv"]]}}, "2 to 8"),
        (
            {"quantized": {"activations": "int8", "weights": "int8"}, "float_type": "float16"},
            "no float type",
        ),
    ],
)
def test_a_bad_scheme_is_named(tenon, members, message):
    layer(tenon)
    target = write_profile(tenon, {"operators": ["Conv"], **members})
    assert message in tenon("check", "m.onnx", *target, status=1).stderr


def expect_one_part(tenon, ort, folder, *target):
    parts = partition(tenon, folder / "model.onnx", *target)
    assert [part["device"] for part in parts] == ["host", "chip", "host"]
    assert border_types(parts[1]) == {"uint8"}
    assert {*parts[0]["ops"], *parts[2]["ops"]} == {"QuantizeLinear", "DequantizeLinear"}
    inputs = dict(np.load(folder / "inputs.npz"))
    expected = ort(folder / "model.onnx", inputs)
    np.testing.assert_equal(chain(ort, parts, inputs, expected), expected)


def test_a_published_int8_model_goes_to_a_uint8_chip(tenon, ort, shared):
    expect_one_part(tenon, ort, shared / "models/onnx/cinecla_qdq", *npu(tenon, [ALIGNED]))


@pytest.mark.large
@pytest.mark.parametrize("name", ["resnet50_qdq", "mobilenet_v2_qdq", "efficientnet_b0_qdq"])
def test_the_zoo_is_one_part_with_the_same_outputs(tenon, ort, name):
    expect_one_part(tenon, ort, zoo_model(name), *npu(tenon, [ALIGNED]))
