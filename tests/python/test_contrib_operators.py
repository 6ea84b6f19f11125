"""ONNX Runtime's own float operators, against onnxruntime.

Where its CPU has no kernel, the oracle is the same computation in standard operators.
"""

import numpy as np
import onnx
import pytest
import tenon as library

from tests.python.contrib_nodes import MAKERS, Draw, attention, group_query_attention, skip_norm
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


@pytest.mark.parametrize(("turned", "past"), [(8, 0), (4, 0), (8, 3)])
def test_attention_that_rotates(turned, past, ort):
    """onnxruntime's CPU kernel refuses it, and names these two operators as its equal."""
    angles = np.arange(8)[:, None] / 1e4 ** (np.arange(0, turned, 2) / turned)
    weights = {"w": normal(6, 48) / 2, "bias": normal(48), "zero": 0, "one": 1, "first": [past]}
    weights |= {"cos": np.float32(np.cos(angles)), "sin": np.float32(np.sin(angles))}
    header = "g (float[b,s,6] x, float[2,b,2,p,8] past) => (y, present)"
    heads = "num_heads = 2, unidirectional = 1"
    fused = parse(
        f"""{header} {{ y, present = com.microsoft.Attention
          <{heads}, do_rotary = 1, rotary_embedding_dim = {turned % 8}>(x, w, bias, "", past) }}""",
        **weights,
    )
    rotate = f"com.microsoft.RotaryEmbedding<num_heads = 2, rotary_embedding_dim = {turned}>"
    plain = parse(
        f"""{header} {{
          product = MatMul(x, w) qkv = Add(product, bias) q0, k0, v = Split<axis = 2>(qkv)
          q = {rotate}(q0, first, cos, sin) k = {rotate}(k0, first, cos, sin)
          old_k = Gather(past, zero) old_v = Gather(past, one)
          y, ks, vs = com.microsoft.MultiHeadAttention<{heads}>(q, k, v, "", "", "", old_k, old_v)
          both = SequenceConstruct(ks, vs)
          present = ConcatFromSequence<axis = 0, new_axis = 1>(both) }}""",
        **weights,
    )
    feeds = {"x": normal(2, 4, 6), "past": normal(2, 2, 2, past, 8)}
    expected = ort(plain, feeds)
    for results in (run(fused, feeds), ort(lowered(fused), feeds)):
        for name, array in expected.items():
            np.testing.assert_allclose(results[name], array, 1e-4, 1e-4)


def test_a_float16_query_whose_keys_are_all_masked_weighs_them_equally(ort):
    model = parse(
        """g (float16[2,3,8] x, int32[2,3] mask) => (y) { y = com.microsoft.MultiHeadAttention
          <num_heads = 2, mask_filter_value = -3.4028235e38>(x, x, x, "", mask) }"""
    )
    x = (3 * normal(2, 3, 8)).astype(np.float16)
    feeds = {"x": x, "mask": np.int32([[0, 0, 0], [1, 1, 0]])}
    expected = ort(model, feeds)["y"]
    np.testing.assert_allclose(expected[0, 0], x[0].mean(0), 1e-2, 1e-2)
    for results in (run(model, feeds), ort(lowered(model), feeds)):
        np.testing.assert_allclose(results["y"], expected, 1e-2, 1e-2)


def test_the_scores_of_an_attention_in_float16_have_a_type(ort):
    model = parse(
        """g (float[2,3,8] x) => (y, float[2,2,3,3] scores) {
          y, k, v, scores = com.microsoft.MultiHeadAttention<num_heads = 2>(x, x, x) }"""
    )
    feeds = {"x": normal(2, 3, 8)}
    results = ort(library.optimize(model, precision="fp16"), feeds)
    np.testing.assert_allclose(results["scores"], ort(model, feeds)["scores"], 1e-2, 1e-2)


def test_an_operator_whose_schema_lacks_bfloat16_stays_in_float32():
    model = parse(
        """g (int32[2,3] ids) => (y) {
          e, n = com.microsoft.EmbedLayerNormalization(ids, "", table, table, "", row, row)
          m = MatMul(e, w) r = Reshape(m, rows)
          y = com.microsoft.FusedGemm<activation = "Relu">(r, last) }""",
        table=normal(8, 16),
        row=normal(16),
        w=normal(16, 16),
        last=normal(16, 4),
        rows=[6, 16],
    )
    result = library.optimize(model, precision="bf16")
    types = {w.name: w.data_type for w in result.graph.initializer}
    kept = [node for node in result.graph.node if node.domain]
    assert len(kept) == 2 and onnx.TensorProto.BFLOAT16 in types.values()
    weights = [name for node in kept for name in node.input if name in types]
    assert [types[name] for name in weights] == [onnx.TensorProto.FLOAT] * 5


@pytest.mark.parametrize("target", ["onnx", "onnxruntime"])
@pytest.mark.parametrize(
    ("precision", "calibrates", "error"), [("int8", 0, 0.04), ("int8", 1, 0.06), ("int4", 0, 0.25)]
)
def test_the_layers_inside_fused_operators_are_quantised(target, precision, calibrates, error, ort):
    model = parse(
        """g (int32[b,32] ids) => (y) {
          x, n0 = com.microsoft.EmbedLayerNormalization(ids, "", words, places, "", scale, scale)
          a = com.microsoft.Attention<num_heads = 4>(x, qkv, bias)
          n = com.microsoft.SkipLayerNormalization(a, x, scale)
          m = com.microsoft.FusedMatMul<transB = 1, alpha = 0.5>(n, up) r = Reshape(m, rows)
          y = com.microsoft.FusedGemm<activation = "Relu">(r, down, scale) }""",
        words=normal(300, 256, seed=5),
        places=normal(32, 256, seed=6),
        qkv=normal(256, 768) / 16,
        bias=normal(768) / 4,
        scale=1 + normal(256) / 8,
        up=normal(512, 256, seed=1) / 16,
        down=normal(512, 256, seed=2) / 16,
        rows=[-1, 512],
    )
    ids = np.random.default_rng(0).integers(0, 300, (10, 32), np.int32)
    data = {"calibration": [{"ids": ids[2:]}]} if calibrates else {}
    result = library.optimize(model, target=target, precision=precision, **data)
    floats = [w for w in result.graph.initializer if w.data_type == onnx.TensorProto.FLOAT]
    assert max(np.prod(w.dims) for w in floats) < 256 * 256
    assert "SkipLayerNormalization" in operators(result)
    feeds = {"ids": ids[:2]}
    expected = ort(model, feeds)["y"]
    assert np.linalg.norm(ort(result, feeds)["y"] - expected) < error * np.linalg.norm(expected)


@pytest.mark.parametrize("make", [attention, group_query_attention, skip_norm])
def test_both_branches_of_a_merged_decoder(make, ort):
    draw = Draw(2)
    model = make(draw)
    node = model.graph.node.pop()

    def branch(suffix):
        copy = onnx.NodeProto.FromString(node.SerializeToString())
        copy.output[:] = [name and name + suffix for name in node.output]
        results = [onnx.ValueInfoProto(name=name) for name in copy.output if name]
        return onnx.helper.make_graph([copy], suffix, [], results)

    outputs = [name for name in node.output if name]
    branches = {"then_branch": branch("_then"), "else_branch": branch("_else")}
    model.graph.node.append(onnx.helper.make_node("If", ["cached"], outputs, **branches))
    model.graph.input.append(
        onnx.helper.make_tensor_value_info("cached", onnx.TensorProto.BOOL, [])
    )
    standard = lowered(model)
    assert "com.microsoft" not in onnx.printer.to_text(standard)
    for cached in (True, False):
        feeds = draw.feeds | {"cached": np.array(cached)}
        expected = ort(model, feeds)["y"][draw.specified]
        for results in (run(model, feeds), ort(standard, feeds)):
            np.testing.assert_allclose(results["y"][draw.specified], expected, 2e-3, 2e-3)


ATTENTION = "y = com.microsoft.Attention<num_heads = 1, {}>(x, w)"
GROUPED = f'y, k, v = {GQA[:-1]}, {{}}>(x, x, x, "", "", last, total)'
UNDONE = {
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
