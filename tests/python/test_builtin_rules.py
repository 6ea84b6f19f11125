"""The rule tester on every rule that a built-in pass applies."""

import json

import numpy as np
import onnx
import pytest
import tenon as api
from tenon import _core

from tests.python.small_models import normal

NESTED = "the tester makes no nested graph"
LARGE = "it wants more channels or elements than the tester's graphs have"
RARE = "it looks for an arrangement that its pattern does not spell out"
UNUSUAL = "it wants a rare mix of types, constants and limits of a chip"
PACKED = "the tester cannot guess the operands of its operator"

# The rules for which the tester finds no instance by itself.
UNTESTED = {
    "constant_branch_pass": NESTED,
    "impossible_branch_pass": NESTED,
    "cpu_concat_split_pass": LARGE,
    "cpu_winograd_pass": LARGE,
    "cpu_blocked_product_pass": PACKED,
    "gpu_blocked_product_pass": PACKED,
    "rotary_embedding_fuse_pass/spell_out_standard": PACKED,
    "cpu_quantized_activation_pass/absorb_lookup": PACKED,
    "affine_legalize_pass": UNUSUAL,
    "group_legalize_pass/merge_quantizes": UNUSUAL,
    "group_norm_fuse_pass/take_casts": UNUSUAL,
    "product_legalize_pass": UNUSUAL,
    "sign_legalize_pass/cancel_conversions": UNUSUAL,
    "weight_legalize_pass/quantize_number": UNUSUAL,
    "rotary_embedding_fuse_pass/rotation_by_swapping": RARE,
    "rotary_embedding_fuse_pass/rotation_of_pairs": RARE,
    "contrib_fuse_pass/attention": RARE,
    "embedding_eltwise_layernorm_fuse_pass": RARE,
    "multihead_matmul_fuse_pass/merge_projections": RARE,
    "multihead_matmul_fuse_pass/read_heads_in_place": RARE,
    "multihead_matmul_fuse_pass/write_heads_in_place": RARE,
    "slice_concat_chain_pass/reordered_rows": RARE,
}

# The two differ where an infinite query makes every score minus infinity, and in what a NaN or an
# infinity does in a key or a value that the mask hides.
DIFFERS_ON_INFINITIES = "multihead_matmul_fuse_pass/from_standard_attention"

QUANTIZED = {"activations": "uint8", "weights": "int8", "symmetric_weights": True}
OPERATORS = ["Add", "Concat", "Conv", "MaxPool", "Relu", "Reshape", "Transpose"]
PROFILES = {
    "quantized.json": {"quantized": QUANTIZED, "operators": [*OPERATORS, "Gemm"]},
    "float.json": {"operators": [*OPERATORS, "MatMul", "QuantizeLinear", "DequantizeLinear"]},
}


def target_of(rule, folder):
    if rule.endswith("/dequantize_constant"):
        return "tensorturbo"
    if rule.endswith("/qlinear_as_group"):
        return folder / "float.json"
    if "_legalize_pass" in rule:
        return folder / "quantized.json"
    return "onnxruntime" if rule.startswith(("contrib_", "residual_sum_")) else "cpu"


def test_no_rule_has_a_counter_example(tenon):
    for name, profile in PROFILES.items():
        (tenon.folder / name).write_text(json.dumps(profile))
    passes = json.loads(tenon("passes", "--all", "--json").stdout)["passes"]
    rules = {f"{p['name']}/{rule}": p["name"] for p in passes for rule in p["rules"]}
    assert UNTESTED.keys() <= {*rules, *rules.values()}

    faults = []
    for rule, of_pass in rules.items():
        if rule in UNTESTED or of_pass in UNTESTED:
            continue
        for finding in api.test_rules([rule], instances=40, target=target_of(rule, tenon.folder)):
            excused = rule == DIFFERS_ON_INFINITIES and "only on inputs with a NaN" in finding.text
            if finding.status != "passed" and not excused:
                faults.append(finding.text)
    assert not faults, "".join(faults)


STEPS = 'Chain<ops = ["Relu", "Sigmoid", "Add", "Mul", "Softmax"]>'
HALVES = "a, b = Split<axis = -1>(x)"

# Patterns for passes that are functions, and for some of the rules that are listed above.
WRITTEN = [
    ("reshape_sink_pass", "x, a", f"s = Unsqueeze(x, a) t = {STEPS}(s) y = Squeeze(t, a)"),
    ("transpose_sink_pass", "x",
     f"s = Transpose<perm: ints = @p>(x) t = {STEPS}(s) y = Transpose<perm: ints = @q>(t)"),
    ("rotary_embedding_fuse_pass", "x, c, s",
     f"{HALVES} n = Neg(b) r = Concat<axis = -1>(n, a) p = Mul(x, c) q = Mul(r, s) y = Add(p, q)"),
    ("rotary_embedding_fuse_pass", "x, c, s",
     f"{HALVES} p = Mul(a, c) q = Mul(b, s) l = Sub(p, q) u = Mul(b, c) v = Mul(a, s) "
     "r = Add(u, v) y = Concat<axis = -1>(l, r)"),
    ("embedding_eltwise_layernorm_fuse_pass", "t, i, z, g, b",
     "e = Gather(t, i) s = Add(e, z) y = LayerNormalization(s, g, b)"),
]  # fmt: skip


@pytest.mark.parametrize("name, inputs, nodes", WRITTEN, ids=[name for name, _, _ in WRITTEN])
def test_a_written_pattern_has_no_counter_example(name, inputs, nodes):
    entries = json.dumps({"rules": [{"name": name, "match": f"({inputs}) => (y) {{ {nodes} }}"}]})
    ((_, status, _, _, text),) = _core.test_rules(api.Config(target="cpu"), entries, 200)
    assert status == "passed", text


@pytest.mark.parametrize("target", ["cpu", "opencl", "no kernel"])
@pytest.mark.parametrize("queries", [3, 40])
def test_masked_attention_shows_a_nan_and_zeroes_a_query_that_sees_no_key(target, queries):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 23]>
        g (float[1,2,S,8] q, float[1,2,T,8] k, float[1,2,T,8] v, float[S,T] mask) => (y) {
          y = Attention(q, k, v, mask)
        }""")
    q, k, mask = normal(1, 2, queries, 8), normal(1, 2, 300, 8), np.zeros((queries, 300), "f")
    q[0, :, 0, 0], mask[1], mask[2, :299] = np.nan, -np.inf, -np.inf
    if target == "no kernel":
        model, target = api.optimize(model, target="cpu"), "reference"
    predictor = api.create_predictor(model, target=target, threads=2)
    y = predictor.run({"q": q, "k": k, "v": k, "mask": mask})["y"]
    assert np.isnan(y[:, :, 0]).all() and (y[:, :, 1] == 0).all()
    np.testing.assert_allclose(y[:, :, 2], k[:, :, 299], rtol=1e-5)


def test_a_pool_larger_than_its_image_is_not_made_a_convolution(tenon):
    (tenon.folder / "m.onnxtxt").write_text("""<ir_version: 8, opset_import: ["": 17]>
        g (uint8[1,2,2] x) => (uint8[1,2,0] y) <float s = {1}> {
          r = DequantizeLinear(x, s) p = AveragePool<kernel_shape = [3]>(r) y = QuantizeLinear(p, s)
        }""")
    flags = ("--target", "cpu", "--passes", "cpu_quantized_activation_pass")
    assert "AveragePool" in tenon("print", "m.onnxtxt", *flags).stdout


def test_the_command_takes_a_built_in_pass(tenon):
    printed = tenon("test-rules", "--pass", "gelu_fuse_pass", "--instances", 5).stdout
    assert "passed   gelu_fuse_pass/gelu_by_tanh (5 instances)" in printed
    assert "is a function" in tenon("test-rules", "--pass", "graph_viz_pass", status=1).stderr
    refusal = tenon("test-rules", "--pass", "gelu_fuse_pass/gelu_by_tan", status=1).stderr
    assert "gelu_fuse_pass/gelu_by_tanh" in refusal
