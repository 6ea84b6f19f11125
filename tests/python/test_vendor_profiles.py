"""The built-in profiles against their vendors: TensorRT-RTX's compiler, and MIGraphX's list."""

import json
import sys

import numpy as np
import onnx
import pytest
import tenon as module

pytest.importorskip("tensorrt_rtx", reason="it is built for x86-64 alone")

from benchmarks import tensorrt_parts
from examples.tensorrt import build_engine
from tests.python.small_models import normal
from tests.python.test_models import assert_close

IMAGE = "float[1,8,4,4] x"
CONSTANTS = {
    "s": np.float32(0.1),
    "negative": np.float32(-0.1),
    "channels": np.full(8, 0.1, np.float32),
    "blocks": np.full((2, 8), 0.1, np.float32),
    "z": np.int8(0),
    "three": np.int8(3),
    "unsigned": np.uint8(0),
    "levels": np.ones((8, 8, 3, 3), np.int8),
    "matrix": np.ones((32, 8), np.int8),
    "bias": np.ones(8, np.int32),
    "w": normal(8, 8, 3, 3),
    "cell": normal(1, 4, 4),
    "pixels": np.float32([1, 1, 2, 2]),
    "planes": np.float32([1, 2, 2, 2]),
    "samples": np.float32([2, 1, 1, 1]),
    "trips": np.int64(3),
    "first": np.int64([0]),
    "second": np.int64([1]),
}
PAIR = "q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z)"
WEIGHTS = "k = DequantizeLinear<axis=0>(levels, channels)"
BLOCKS = "k = DequantizeLinear<axis=0, block_size=16>(matrix, blocks)"
LOOP = """y = Loop({}, x) <body = b (int64 i, bool c, float[2] v) => (bool d, float[2] u)
          {{ d = Identity(c) u = Neg(v) }}>"""

# Each kind of limit, on either side of its edge.
FORMS = [
    (IMAGE, f"{PAIR} {WEIGHTS} y = Conv(d, k)"),
    (IMAGE, f"{PAIR} {WEIGHTS} b = DequantizeLinear<axis=0>(bias, channels) y = Conv(d, k, b)"),
    (IMAGE, "y = QuantizeLinear(x, s, three)"),
    (IMAGE, "y = QuantizeLinear(x, negative, z)"),
    (IMAGE, "q = QuantizeLinear(x, s, z) y = MaxPool<kernel_shape=[2,2]>(q)"),
    ("uint8[4] x", "y = DequantizeLinear(x, s)"),
    ("float[2,32] x", f"{BLOCKS} y = MatMul(x, k)"),
    (IMAGE, "y = Cast<to=2>(x)"),
    (IMAGE, "u = Cast<to=2>(x) f = Cast<to=1>(u) y = Neg(f)"),
    (IMAGE, "y = Cast<to=17>(x)"),
    ("int8[4] x", "y = Add(x, x)"),
    ("uint8[4] x", "y = Add(x, x)"),
    ("int32[2,2] x", "y = MatMul(x, x)"),
    (IMAGE, 'y = Resize<mode="cubic">(x, , pixels)'),
    (IMAGE, 'y = Resize<mode="cubic">(x, , planes)'),
    (IMAGE, 'y = Resize<mode="linear">(x, , planes)'),
    (IMAGE, 'y = Resize<mode="linear">(x, , samples)'),
    (f"{IMAGE}, float[4] live", "y = Resize(x, , live)"),
    ("float[1,1,h,w] x", "n = Shape(x) f = Cast<to=1>(n) c = Div(f, f) y = Resize(x, , c)"),
    ("float[4] x, int64[2] i, float[2] u", 'y = ScatterElements<reduction="add">(x, i, u)'),
    ("float[4] x, float[2,4,3] m", "y = MatMul(x, m)"),
    ("float[4] x", "y = ArgMax(x)"),
    ("float[4] x", "y = NonZero(x)"),
    ("float[1,2,4] x", "y = MaxPool<kernel_shape=[2]>(x)"),
    (IMAGE, "y = MaxPool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1>(x)"),
    (IMAGE, "y = LRN<size=4>(x)"),
    ("float[2,3] x", 'y = Einsum<equation="Ij->jI">(x)'),
    ("float[1,2,3] x, float[5,3,4] m", 'y = Einsum<equation="...ij,...jk->...ik">(x, m)'),
    ("float[5,2,3] x, float[3,4] m", 'y = Einsum<equation="...ij,...jk->...ik">(x, m)'),
    ("float[n,3] x", "y = EyeLike(x)"),
    ("int4[5] x", "y = DequantizeLinear(x, s)"),
    ("int4[2,3] x", "y = DequantizeLinear(x, s)"),
    ("float[5] x", "y = QuantizeLinear<output_dtype=22>(x, s)"),
    ("float[5] x", "y = QuantizeLinear(x, s, z)"),
    ("float[2,3] x", "y = Slice(x, first, second)"),
    ("float[3] x", "y = Slice(x, first, second)"),
    (IMAGE, "y = ConvTranspose<dilations=[2,2], strides=[2,2]>(x, w)"),
    ("float[1,2,16,8] q, float[1,2,16,8] k, float[1,2,16,8] v", "y = Attention(q, k, v)"),
]


def model_of(inputs, body):
    text = f'<ir_version: 11, opset_import: ["": 23]> g ({inputs}) => (y) {{ {body} }}'
    model = onnx.parser.parse_model(text)
    for name in sorted({name for node in model.graph.node for name in node.input} & {*CONSTANTS}):
        model.graph.initializer.append(onnx.numpy_helper.from_array(CONSTANTS[name], name))
    return onnx.shape_inference.infer_shapes(model)


def is_supported(model, target):
    return all(node.verdict == "supported" for node in module.check(model, target=target))


@pytest.fixture(scope="module")
def compiler():
    return build_engine.Compiler()


@pytest.mark.parametrize(("inputs", "body"), FORMS)
def test_tensorrt_rtx_takes_what_its_compiler_builds(tmp_path, compiler, inputs, body):
    model = model_of(inputs, body)
    onnx.save(model, tmp_path / "m.onnx")
    try:
        builds = len(compiler.build(tmp_path / "m.onnx")) > 0
    except build_engine.RefusedError:
        builds = False
    assert is_supported(model, "tensorrt_rtx") == builds


@pytest.mark.parametrize(
    ("inputs", "body"),
    [
        ("float[2,3,4] x", "y = RNN<hidden_size=4, layout=1>(x, cell, cell)"),
        (IMAGE, "y = QuantizeLinear(x, s, unsigned)"),
        (IMAGE, "y = MaxPool<kernel_shape=[1,1], strides=[2,2], ceil_mode=1>(x)"),
    ],
)
def test_what_the_parser_gives_another_type_is_kept_back(compiler, inputs, body):
    model = model_of(inputs, body)
    builder = build_engine.trt.Builder(compiler)
    network = builder.create_network(0)
    parser = build_engine.trt.OnnxParser(network, compiler)
    assert parser.parse(model.SerializeToString())
    made, meant = network.get_output(0), model.graph.output[0].type.tensor_type
    assert (list(made.shape), made.dtype.name) != (
        [size.dim_value for size in meant.shape.dim],
        onnx.TensorProto.DataType.Name(meant.elem_type),
    )
    assert not is_supported(model, "tensorrt")


@pytest.mark.parametrize(
    ("inputs", "body", "targets"),
    [
        ("bool[4] x", "y = NonZero(x)", {"tensorrt"}),
        ("float[1,3,4] b, float[1,1,3] c", "y = NonMaxSuppression(b, c)", {"tensorrt"}),
        (IMAGE, "y = ConvTranspose<strides=[2,2], output_padding=[1,1]>(x, w)", {"tensorrt"}),
        ("float[2] x, bool go", LOOP.format(", go"), {"tensorrt"}),
        ("float[2] x", LOOP.format("trips, "), {"tensorrt", "migraphx"}),
    ],
)
def test_what_migraphx_gives_other_values_is_kept_back(inputs, body, targets):
    model = model_of(inputs, body)
    assert {name for name in ("tensorrt", "migraphx") if is_supported(model, name)} == targets


@pytest.mark.parametrize(
    ("inputs", "body"),
    [
        ("float[2,3] x, float[3,4] m", 'y = Einsum<equation="iJ,Jk->ik">(x, m)'),
        ("float[5,2,3] x, float[3,4] m", 'y = Einsum<equation="...ij,...jk->...ik">(x, m)'),
        ("float[2,3] x", "y = Slice(x, first, second)"),
    ],
)
def test_a_form_that_the_parser_refuses_is_legalised(tmp_path, compiler, inputs, body):
    (part,) = module.partition(model_of(inputs, body), tmp_path, target="tensorrt_rtx")["parts"]
    assert part["device"] == "tensorrt_rtx"
    assert len(compiler.build(tmp_path / part["file"])) > 0


def test_a_profile_extends_another(tmp_path):
    def verdicts(profile, **others):
        (tmp_path / "inner").mkdir(exist_ok=True)
        for name, text in {"chip": profile, **others}.items():
            (tmp_path / f"inner/{name}.json").write_text(json.dumps(text))
        model = model_of(IMAGE, "c = Conv(x, w) n = LRN<size=4>(c) y = Relu(n)")
        nodes = module.check(model, target=tmp_path / "inner/chip.json")
        return [node.verdict == "supported" for node in nodes]

    assert verdicts({"extends": "tensorrt"}) == [True, False, True]
    small = {"names": ["Conv"], "limits": [{"limit": "kernel", "max": 1}]}
    base = {"extends": "tensorrt", "without": ["LRN", "Relu"], "operators": ["LRN", small]}
    assert verdicts({"extends": "base.json"}, base=base) == [False, True, False]
    for profile, message in [
        ({"extends": "chip.json"}, "in a circle"),
        ({"extends": "tensorr"}, "no built-in profile 'tensorr'"),
        ({"extends": "tensorrt", "without": ["Det"]}, "no profile that it extends has Det"),
    ]:
        with pytest.raises(module.InvalidArgument, match=message):
            verdicts(profile)


@pytest.mark.large
def test_the_real_compiler_corrects_a_profile(tenon):
    model = model_of("float[n,8,4,4] x", "c = Conv(x, w) l = LRN<size=4>(c) y = Relu(l)")
    onnx.save(model, tenon.folder / "m.onnx")
    profile = {"extends": "tensorrt_rtx", "without": ["LRN"], "operators": ["LRN"]}
    (tenon.folder / "chip.json").write_text(json.dumps(profile))
    command = f"{sys.executable} {build_engine.__file__} {{}} {{out}} --range n=1:2:4"
    flags = ("--target", "chip.json", "-o", "parts", "--compiler", command, "--verify")
    manifest = tenon.json("partition", "m.onnx", *flags)
    (part,), (refusal,) = manifest["parts"], manifest["compiler"]["refusals"]
    assert (refusal["node"], refusal["outcome"]) == ("l", "legalized")
    assert "setWindowSize" in refusal["words"]
    assert (tenon.folder / "parts" / part["compiled"]).stat().st_size > 0


def test_a_model_with_zero_points_is_one_part_with_the_same_values(tenon, ort):
    pair = "q = QuantizeLinear(x, s, three) d = DequantizeLinear(q, s, three)"
    model = model_of(IMAGE, f"{pair} {WEIGHTS} y = Conv(d, k)")
    (part,) = module.partition(model, tenon.folder, target="tensorrt")["parts"]
    inputs = {"x": normal(1, 8, 4, 4) * 9}
    assert part["device"] == "tensorrt"
    assert_close(ort(tenon.folder / part["file"], inputs), ort(model, inputs))


@pytest.mark.large
def test_tensorrt_rtx_builds_the_parts_of_the_operator_tests(compiler):
    cases = sorted(tensorrt_parts.OPERATOR_TESTS.iterdir())
    found = [words for case in cases for words in tensorrt_parts.refusals(compiler, case)]
    assert found.count("") >= 0.99 * len(found) > 900
