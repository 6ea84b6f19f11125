"""ONNX Runtime's own float operators, against onnxruntime.

Where its CPU has no kernel, the oracle is the same computation in standard operators.
"""

import numpy as np
import onnx
import pytest
import tenon as library

from tests.python.contrib_nodes import MAKERS, Draw
from tests.python.small_models import normal, parse


def lowered(model, **settings):
    result = library.optimize(model, passes=["contrib_lower_pass"], **settings)
    onnx.checker.check_model(result)
    assert {node.domain for node in result.graph.node} == {""}
    return result


def run(model, feeds, **settings):
    return library.create_predictor(model, threads=1, **settings).run(feeds)


def operators(model):
    return [node.op_type for node in model.graph.node]


@pytest.mark.parametrize("make", MAKERS, ids=lambda make: make.__name__)
def test_runs_is_kept_and_is_lowered(make, ort):
    for seed in range(MAKERS[make]):
        draw = Draw(seed)
        model = make(draw)
        kept, standard = library.optimize(model), lowered(model)
        assert operators(kept) == operators(model)
        assert [(o.domain, o.version) for o in standard.opset_import] == [("", draw.opset)]
        expected = ort(model, draw.feeds)
        for results in (run(model, draw.feeds), ort(kept, draw.feeds), ort(standard, draw.feeds)):
            for name, array in expected.items():
                assert results[name].shape == array.shape, (seed, name)
                part = draw.specified if name == "y" else ...
                where = f"{name} of seed {seed}"
                np.testing.assert_allclose(
                    results[name][part], array[part], 2e-3, 2e-3, err_msg=where
                )


SPLIT = "k = Gather<axis = 3>(p, zero) v = Gather<axis = 3>(p, one)"
GROUPS = """r = Reshape(planar, groups) n = InstanceNormalization(r, ones, zeros) s = Shape(planar)
    b = Reshape(n, s) t = Transpose<perm = [0, 2, 3, 1]>(b)
    m = Mul(t, gamma) normal = Add(m, beta)"""
PLANAR = "planar = Transpose<perm = [0, 3, 1, 2]>"
GQA = "com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 2>"
EQUIVALENTS = {
    "GroupNorm": (
        {"x": [2, 3, 5, 4]},
        "y = com.microsoft.GroupNorm<groups = 2, activation = 1>(x, gamma, beta)",
        f"{PLANAR}(x) {GROUPS} g = Sigmoid(normal) y = Mul(normal, g)",
    ),
    "planar GroupNorm": (
        {"planar": [2, 4, 3, 5]},
        "y = com.microsoft.GroupNorm<groups = 2, activation = 0, channels_last = 0>"
        "(planar, gamma, beta)",
        f"{GROUPS} y = Transpose<perm = [0, 3, 1, 2]>(normal)",
    ),
    "SkipGroupNorm": (
        {"x": [1, 3, 5, 4], "skip": [1, 4]},
        "y = com.microsoft.SkipGroupNorm<groups = 2, activation = 0>(x, gamma, beta, skip, gamma)",
        f"sum = Sum(x, skip, gamma) {PLANAR}(sum) {GROUPS} y = Identity(normal)",
    ),
    "BiasSplitGelu": (
        {"x": [2, 3, 4]},
        "y = com.microsoft.BiasSplitGelu(x, beta)",
        "s = Add(x, beta) a, b = Split<axis = 2>(s) g = com.microsoft.Gelu(b) y = Mul(a, g)",
    ),
    "BiasAdd": (
        {"x": [2, 3, 4], "skip": [2, 3, 4]},
        "y = com.microsoft.BiasAdd(x, beta, skip)",
        "y = Sum(x, beta, skip)",
    ),
    "NhwcConv": (
        {"x": [2, 5, 6, 3], "w": [4, 2, 3, 3]},
        "y = com.microsoft.NhwcConv<strides = [2, 1]>(x, w, beta)",
        f"""{PLANAR}(x) k = Transpose<perm = [0, 3, 1, 2]>(w)
            c = Conv<strides = [2, 1]>(planar, k, beta) y = Transpose<perm = [0, 2, 3, 1]>(c)""",
    ),
    "packed keys and values": (
        {"x": [2, 3, 8], "p": [2, 5, 2, 2, 4]},
        "y = com.microsoft.MultiHeadAttention<num_heads = 2>(x, p)",
        f"""{SPLIT} keys = Reshape(k, rows) values = Reshape(v, rows)
            y = com.microsoft.MultiHeadAttention<num_heads = 2>(x, keys, values)""",
    ),
    "all three packed": (
        {"p": [2, 5, 2, 3, 4]},
        "y = com.microsoft.MultiHeadAttention<num_heads = 2>(p)",
        f"""{SPLIT} w = Gather<axis = 3>(p, two) a = Reshape(k, rows) b = Reshape(v, rows)
            c = Reshape(w, rows) y = com.microsoft.MultiHeadAttention<num_heads = 2>(a, b, c)""",
    ),
    "normalised queries and keys": (
        {"x": [1, 3, 16], "w": [8]},
        f'y, k, v = {GQA}(x, x, x, "", "", last, total, "", "", "", "", "", "", "", w, w)',
        f"""h = Reshape(x, heads) n = SimplifiedLayerNormalization<epsilon = 1e-6>(h, w)
            q = Reshape(n, rows) y, k, v = {GQA}(q, q, x, "", "", last, total)""",
    ),
}
CONSTANTS = {"gamma": normal(4, seed=1), "beta": normal(4, seed=2), "zero": 0, "one": 1, "two": 2}
CONSTANTS |= {
    "ones": np.ones(2, np.float32),
    "zeros": np.zeros(2, np.float32),
    "groups": [0, 2, -1],
}
CONSTANTS |= {
    "rows": [0, 0, -1],
    "heads": [0, 0, 2, -1],
    "last": np.int32([2]),
    "total": np.int32(3),
}


def model_of(shapes, body):
    inputs = ", ".join(f"float{shape} {name}" for name, shape in shapes.items())
    return parse(f"g ({inputs}) => (y) {{ {body} }}", **CONSTANTS)


@pytest.mark.parametrize("name", EQUIVALENTS)
def test_forms_that_only_a_gpu_runs(name, ort):
    shapes, fused, plain = EQUIVALENTS[name]
    feeds = {key: normal(*shape, seed=seed) for seed, (key, shape) in enumerate(shapes.items())}
    model, expected = model_of(shapes, fused), ort(model_of(shapes, plain), feeds)["y"]
    np.testing.assert_allclose(run(model, feeds)["y"], expected, 1e-4, 1e-4)
    np.testing.assert_allclose(ort(lowered(model), feeds)["y"], expected, 1e-4, 1e-4)


@pytest.mark.parametrize(
    ("both_ways", "buckets"),
    [(0, [5, 5, 4, 4, 3, 2, 1, 0, 0, 0, 0]), (1, [3, 3, 2, 2, 2, 2, 1, 0, 5, 6, 6])],
)
def test_relative_position_bias(both_ways, buckets):
    """The buckets follow T5's formula, for a query at 7."""
    table = np.arange(16, dtype=np.float32).reshape(8, 2)
    model = parse(
        f"""g (int64 queries, int64 keys) => (y) {{ y = com.microsoft.RelativePositionBias
            <max_distance = 16, is_bidirectional = {both_ways}>(table, queries, keys) }}""",
        table=table,
    )
    bias = run(model, {"queries": np.array(8), "keys": np.array(11)})["y"]
    np.testing.assert_array_equal(bias[0, :, 7], np.array(buckets) + [[0], [8]])


ATTENTION = "y = com.microsoft.Attention<num_heads = 1, {}>(x, w)"
GROUPED = f'y, k, v = {GQA[:-1]}, {{}}>(x, x, x, "", "", last, total)'
UNDONE = {
    "do_rotary": ATTENTION.format("do_rotary = 1"),
    "past_present_share_buffer": ATTENTION.format("past_present_share_buffer = 1"),
    "past_sequence_length": "y = com.microsoft.MultiHeadAttention<num_heads = 1>"
    '(x, x, x, "", "", "", "", "", total)',
    "qk_output": GROUPED.format("qk_output = 1").replace("v =", "v, qk =", 1),
    "k_quant_type": GROUPED.format('k_quant_type = "PER_TENSOR"'),
    "sliding_window_cache": GROUPED.format("sliding_window_cache = 1"),
    "local_window_size": GROUPED.format("local_window_size = 0"),
    "Softmax": 'y = com.microsoft.FusedGemm<activation = "Softmax", transB = 1>(w, w)',
    "novel": "y = com.microsoft.Gelu<novel = 1>(x)",
}


@pytest.mark.parametrize("name", UNDONE)
def test_a_form_that_is_not_done_is_kept_and_refused_by_name(name):
    model = model_of({"x": [1, 3, 16], "w": [16, 48]}, UNDONE[name])
    assert operators(library.optimize(model)) == operators(model)
    with pytest.raises(library.Unimplemented, match=name):
        lowered(model)
    with pytest.raises(library.Error, match=name):
        run(model, {"x": normal(1, 3, 16), "w": normal(16, 48)}, target="reference")


def test_attention_is_written_for_onnxruntime(ort):
    model = parse(
        """g (float[b,s,8] x, float[b,1,1,s] mask) => (y) {
          product = MatMul(x, w) qkv = Add(product, bias) q0, k0, v0 = Split<axis = 2>(qkv)
          q1 = Reshape(q0, heads) k1 = Reshape(k0, heads) v1 = Reshape(v0, heads)
          q = Transpose<perm = [0, 2, 1, 3]>(q1) k = Transpose<perm = [0, 2, 3, 1]>(k1)
          v = Transpose<perm = [0, 2, 1, 3]>(v1) scores = MatMul(q, k) masked = Add(scores, mask)
          weights = Softmax(masked) mixed = MatMul(weights, v)
          t = Transpose<perm = [0, 2, 1, 3]>(mixed) y = Reshape(t, rows) }""",
        w=normal(8, 24) / 4,
        bias=normal(24),
        heads=[0, 0, 2, 4],
        rows=[0, 0, 8],
    )
    written = library.optimize(model, target="onnxruntime")
    assert "MultiHeadAttention" in operators(written)
    for batch, mask_batch, length in [(2, 2, 5), (1, 3, 4), (3, 1, 1)]:
        feeds = {"x": normal(batch, length, 8), "mask": normal(mask_batch, 1, 1, length)}
        np.testing.assert_allclose(ort(written, feeds)["y"], ort(model, feeds)["y"], 1e-4, 1e-5)
