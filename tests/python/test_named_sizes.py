"""Names of sizes are hints, and a computed size may be 0. The oracle is onnxruntime."""

import itertools
import json
import random

import numpy as np
import onnx
import pytest
import tenon as library

from tests.python import paddle_files
from tests.python.small_models import normal, parse, save, save_rule

# The width of `z`, beside an `x` that declares the same name.
WIDTH = """g (float[b,n] x, float[b,n] z) => (float[b,1] y, int64[2] shape) <int64[1] one = {1}> {
    shape = Shape(z)
    a = ReduceSum(x, one)
    c = ReduceSum(z, one)
    y = Add(a, c)
}"""

# As exporters write a decoder: `sequence` names the past, the present and their sum.
DECODER = """g (float[batch,sequence,4] x, float[batch,sequence,4] past, float[batch,sequence] mask)
    => (float[batch,sequence,4] y, float[batch,sequence,4] present) <int64[1] one = {1}> {
    present = Concat<axis = 1>(past, x)
    keys = Transpose<perm = [0, 2, 1]>(present)
    scores = MatMul(x, keys)
    bias = Unsqueeze(mask, one)
    masked = Add(scores, bias)
    weights = Softmax(masked)
    attended = MatMul(weights, present)
    shape = Shape(x)
    y = Reshape(attended, shape)
}"""


def feed(**shapes):
    return {name: normal(*shape, seed=i) for i, (name, shape) in enumerate(shapes.items())}


def assert_same(got, expected, context=""):
    for name, want in expected.items():
        assert got[name].shape == want.shape, context
        np.testing.assert_allclose(got[name], want, atol=1e-5, err_msg=str(context))


def operators(model):
    return [node.op_type for node in model.graph.node]


def test_a_written_file_keeps_the_names_and_relies_on_none(ort):
    source = parse(WIDTH)
    written = library.optimize(source)
    assert written.graph.input == source.graph.input
    for inputs in feed(x=(2, 3), z=(2, 5)), feed(x=(2, 3), z=(1, 3)):
        assert_same(ort(written, inputs), ort(source, inputs))


@pytest.mark.parametrize(
    ("node", "shapes"),
    [
        ("Concat<axis = 1>(x, z)", 1),
        ("MatMul(x_turned, z)", 1),
        ("Gemm<transA = 1>(x, z)", 1),
        ("Add(x, z)", 2),
        ("Concat<axis = 0>(x, z)", 2),
    ],
)
def test_an_equality_is_used_if_a_node_demands_it(node, shapes):
    graph = f"""g (float[n,3] x, float[n,3] z) => (float[?,?] y, int64[2] a, int64[2] b) {{
        a = Shape(x)
        b = Shape(z)
        x_turned = Transpose(x)
        y = {node}
    }}"""
    assert operators(library.optimize(parse(graph))).count("Shape") == shapes


def test_a_branch_that_may_not_run_proves_nothing(ort):
    source = parse("""g (float[n,3] x, float[n,3] z, bool c) => (float[?,?] y, int64[2] shape) {
        shape = Shape(z)
        y = If(c) <
            then_branch = a () => (float[?,?] t) { t = Concat<axis = 1>(x, z) },
            else_branch = b () => (float[?,?] e) { e = Neg(x) }
        >
    }""")
    inputs = feed(x=(2, 3), z=(4, 3)) | {"c": np.array(False)}
    assert_same(ort(library.optimize(source), inputs), ort(source, inputs))


def test_the_user_states_an_equality_for_the_inputs_that_are_spelt_out(ort):
    source = parse("""g (float[n] x, float[n] z, float[n] w)
        => (int64[1] a, int64[1] b, int64[1] c) {
        a = Shape(x)
        b = Shape(z)
        c = Shape(w)
    }""")
    written = library.optimize(source, shape={"z": ["n"], "w": ["n"]})
    assert operators(written).count("Shape") == 2
    inputs = feed(x=(2,), z=(5,), w=(5,))
    assert_same(ort(written, inputs), ort(source, inputs))


def test_dim_binds_every_size_of_the_name(tenon):
    save(tenon.folder / "model.onnx", WIDTH)
    tenon("opt", "model.onnx", "-o", "out.onnx", "--dim", "n=3")
    for port in onnx.load(tenon.folder / "out.onnx").graph.input:
        assert [size.dim_param or size.dim_value for size in port.type.tensor_type.shape.dim] == [
            "b",
            3,
        ]


def test_a_predictor_builds_again_when_sizes_of_one_name_differ(ort, tmp_path):
    path = tmp_path / "model.onnx"
    source = save(path, DECODER)
    predictor = library.create_predictor(path, threads=1)
    path.unlink()
    written = library.optimize(source)
    for batch, new, past, rows in (2, 3, 0, 2), (2, 1, 3, 2), (3, 1, 4, 1), (2, 3, 0, 2):
        inputs = feed(x=(batch, new, 4), past=(batch, past, 4), mask=(rows, past + new))
        expected = ort(source, inputs)
        assert_same(predictor.run(inputs), expected)
        assert_same(predictor.clone().run(inputs), expected)
        assert_same(ort(written, inputs), expected)
    with pytest.raises(library.InvalidArgument, match="must agree, but are"):
        predictor.run(feed(x=(2, 1, 4), past=(3, 1, 4), mask=(2, 2)))


@pytest.mark.parametrize("reader", ["Concat<axis = 1>(x, z)", "Add(x, z)"])
def test_verify_tries_sizes_of_one_name_that_differ(tenon, reader):
    """The rule is right only if the two have one shape, and so the Abs is of 0."""
    graph = f"""g (float[2,n] x, float[2,n] z) => (float[2,?] y, float[2] distance) {{
        y = {reader}
        a = Shape(x)
        b = Shape(z)
        difference = Sub(a, b)
        real = Cast<to = 1>(difference)
        distance = Abs(real)
    }}"""
    save(tenon.folder / "model.onnx", graph)
    save_rule(tenon.folder / "wrong.json", "y = Abs(x)", "y = Sub(x, x)")
    tenon("opt", "model.onnx", "-o", "out.onnx", "--verify")
    tenon("opt", "model.onnx", "-o", "out.onnx", "--verify", "--pipeline", "wrong.json", status=3)


def test_parts_take_neither_names_nor_declared_outputs_for_facts(tenon, ort):
    source = save(
        tenon.folder / "model.onnx",
        """g (float[n,3] x, float[n,3] z) => (float[1,3] a, float[?,3] y, int64[2] shape) {
            negative = Neg(z)
            bounded = Tanh(negative)
            a = Relu(bounded)
            shape = Shape(a)
            [join] y = Concat<axis = 0>(x, a)
        }""",
    )
    tenon("partition", "model.onnx", "--target", "tensorrt", "--host", "join", "-o", "parts")
    values = feed(x=(2, 3), z=(4, 3))
    expected = ort(source, values)
    parts = json.loads((tenon.folder / "parts/manifest.json").read_text())["parts"]
    assert len(parts) > 1
    for part in parts:
        values |= ort(tenon.folder / "parts" / part["file"], {n: values[n] for n in part["inputs"]})
    assert_same(values, expected)


def random_reshapes(seed):
    """Two Reshapes in a row, to targets that are computed from the sizes of `x` and `z`."""
    choose = random.Random(seed)
    targets = [
        *itertools.permutations(["a", "b", "two"]),
        *[
            ("ab", "two"),
            ("two", "ab"),
            ("ab", "rest"),
            ("rest", "b"),
            ("b", "rest"),
            ("a", "rest"),
        ],
        *[("k", "rest"), ("rest", "k"), ("k", "b", "two"), ("a", "k", "two"), ("one", "ab", "two")],
    ]
    first, second = (", ".join(choose.choice(targets)) for _ in range(2))
    return parse(f"""g (float[n,m,2] x, float[n] z) => (float[] y, int64[?] shape)
        <int64[1] one = {{1}}, int64[1] two = {{2}}, int64[1] rest = {{-1}}> {{
        a = Shape<end = 1>(x)
        b = Shape<start = 1, end = 2>(x)
        k = Shape(z)
        ab = Mul(a, b)
        first = Concat<axis = 0>({first})
        second = Concat<axis = 0>({second})
        inner = Reshape(x, first)
        between = {choose.choice(["Identity", "Relu"])}(inner)
        y = Reshape(between, second)
        shape = Shape(y)
    }}""")


def test_a_computed_size_of_zero_copies():
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.enable_mem_reuse = False
    with_zeros = 0
    for seed in range(60):
        source = random_reshapes(seed)
        before, after = (
            onnxruntime.InferenceSession(model.SerializeToString(), options)
            for model in (source, library.optimize(source))
        )
        predictor = library.create_predictor(source, threads=1)
        for n, m, k in itertools.product([0, 1, 3], [0, 1, 2], [0, 1, 3]):
            inputs = feed(x=(n, m, 2), z=(k,))
            try:
                expected = dict(zip(["y", "shape"], before.run(None, inputs), strict=True))
            except onnxruntime.capi.onnxruntime_pybind11_state.Fail:
                continue
            with_zeros += 0 in (n, m, k)
            written = dict(zip(expected, after.run(None, inputs), strict=True))
            assert_same(written, expected, (seed, n, m, k))
            assert_same(predictor.run(inputs), expected, (seed, n, m, k))
    assert with_zeros > 150


def test_rows_that_are_flattened_and_restored_cost_nothing_if_no_length_can_be_zero():
    """With no rows at all, the second Reshape would copy the 4, and the Add would fail."""
    written = library.optimize(
        parse("""g (float[batch,length,4] x) => (float[batch,length,4] y)
            <int64[2] rows = {-1, 4}> {
            shape = Shape(x)
            flat = Reshape(x, rows)
            positive = Relu(flat)
            restored = Reshape(positive, shape)
            y = Add(restored, x)
        }""")
    )
    assert operators(written) == ["Relu", "Add"]


def test_caffes_own_reshapes_keep_free_sizes_known(tenon):
    """Each layer needs the sizes of the one before, which a possible copy would hide."""
    shuffle = 'type: "ShuffleChannel" shuffle_channel_param { group: 2 }'
    (tenon.folder / "net.prototxt").write_text(f"""
        input: "x" input_shape {{ dim: [1, 6, 8, 8] }}
        layer {{ name: "once" bottom: "x" top: "once" {shuffle} }}
        layer {{ name: "y" bottom: "once" top: "y" {shuffle} }}""")
    x, order = normal(1, 6, 3, 5), [0, 3, 1, 4, 2, 5]
    got = tenon.run("net.prototxt", {"x": x}, "--shape", "x=1,6,height,width")
    assert_same(got, {"y": x[:, order][:, order]})


@pytest.mark.parametrize("reader", ["softmax", "flatten_contiguous_range"])
def test_paddles_squeeze_without_axes_drops_an_open_size_of_one(tenon, ort, reader):
    """Softmax follows the rank. Flatten needs the declared one, and so must refuse a batch of 1."""
    axes = {"axis": 0} if reader == "softmax" else {"start_axis": -1, "stop_axis": -1}
    (tenon.folder / "model.pdmodel").write_bytes(
        paddle_files.program(
            paddle_files.variable("t", [-1, 2]),
            paddle_files.variable("y", [-1, 2]),
            paddle_files.operator("squeeze2", {"X": "x"}, {"Out": "t"}),
            paddle_files.operator(reader, {"X": "t"}, {"Out": "y"}, **axes),
        )
    )
    tenon("opt", "model.pdmodel", "-o", "out.onnx")
    for x in normal(3, 2), normal(1, 2):
        powers = np.exp(x.squeeze())
        expected = {"y": powers / powers.sum(0) if reader == "softmax" else x}
        if reader == "softmax" or len(x) > 1:
            assert_same(tenon.run("model.pdmodel", {"x": x}), expected)
            assert_same(ort(tenon.folder / "out.onnx", {"x": x}), expected)
        else:
            np.savez(tenon.folder / "one.npz", x=x)
            tenon("run", "model.pdmodel", "--data", "one.npz", status=1)
