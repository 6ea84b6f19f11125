"""The rule tester on the portable built-in passes, each with patterns that it should rewrite."""

import json

import pytest
import tenon as api
from tenon import _core

CONV = (
    "Conv<strides: ints = @s, pads: ints = @p, dilations: ints = @d, group: int = @g, "
    "auto_pad: string = @ap>"
)
AXIS = "<axis: int = @a>"
KEEP = "<keepdims: int = @k>"
MEAN = "ReduceMean<axes = [-1]>"
NORM = "y = BatchNormalization<epsilon: float = @e>(t, g, h, m, v)"
ARITHMETIC = '["Add", "Sub", "Mul", "Div", "Neg"]'
RESHAPES = '["Reshape", "Flatten", "Squeeze", "Unsqueeze"]'
ACTIVATIONS = '["Relu", "Sigmoid", "Add", "Mul", "Softmax"]'


def pattern(inputs, nodes, **equal):
    where = [{"value": name, "equals": number} for name, number in equal.items()]
    return {"match": f"({inputs}) => (y) {{ {nodes} }}", "where": where}


def chain(ops, least, source="x", result="y"):
    return f"{result} = Chain<ops = {ops}, min = {least}>({source}) "


PATTERNS = {
    "arithmetic_chain_pass": [pattern("x", chain(ARITHMETIC, 2))],
    "cast_chain_pass": [pattern("x", chain('["Cast"]', 2))],
    "clip_chain_pass": [pattern("x", chain('["Relu", "Clip", "Min", "Max"]', 2))],
    "conv_affine_fuse_pass": [
        pattern("x, w, b", f"t = {CONV}(x, w, b) " + chain(ARITHMETIC, 1, "t"))
    ],
    "conv_bn_fuse_pass": [pattern("x, w, b, g, h, m, v", f"t = {CONV}(x, w, b) {NORM}")],
    "fc_fuse_pass": [pattern("x, w, b", "t = MatMul(x, w) y = Add(t, b)")],
    "gelu_fuse_pass": [
        pattern("x, r, c, h", "d = Div(x, r) e = Erf(d) s = Add(e, c) m = Mul(x, s) y = Mul(m, h)",
                r=1.41421356, c=1, h=0.5)
    ],
    "hard_swish_fuse_pass": [
        pattern("x, a, b, c, d", "s = Add(x, a) t = Clip(s, b, c) m = Mul(x, t) y = Div(m, d)",
                a=3, b=0, c=6, d=6)
    ],
    "identity_op_clean_pass": [
        pattern("x", chain('["Add", "Sub", "Mul", "Div", "Pow", "Reshape", "Expand", "Tile", '
                           '"Transpose", "Pad", "Cast", "Slice"]', 1, result="t") + "y = Abs(t)")
    ],
    "layer_norm_fuse_pass": [
        pattern("x, e, g", f"m = {MEAN}(x) d = Sub(x, m) q = Mul(d, d) v = {MEAN}(q) a = Add(v, e) "
                "s = Sqrt(a) n = Div(d, s) y = Mul(n, g)", e=1e-5)
    ],
    "matmul_affine_fuse_pass": [pattern("x, w", "t = MatMul(x, w) " + chain(ARITHMETIC, 1, "t"))],
    "matmul_scale_pass": [pattern("x, w, a, b", "p = Mul(x, a) q = Mul(w, b) y = MatMul(p, q)")],
    "mish_fuse_pass": [pattern("x", "s = Softplus(x) t = Tanh(s) y = Mul(x, t)")],
    "pad_fuse_pass": [pattern("x, q, w", f"t = Pad<mode: string = @m>(x, q) y = {CONV}(t, w)")],
    "reduction_fuse_pass": [pattern("x, a, n", f"s = ReduceSum{KEEP}(x, a) y = Div(s, n)")],
    "reshape_chain_pass": [pattern("x", chain(RESHAPES, 2))],
    "reshape_sink_pass": [
        pattern("x, a", "s = Unsqueeze(x, a) " + chain(ACTIVATIONS, 1, "s", "t")
                + "y = Squeeze(t, a)")
    ],
    "rms_norm_fuse_pass": [
        pattern("x, e, g", f"q = Mul(x, x) v = {MEAN}(q) a = Add(v, e) s = Sqrt(a) n = Div(x, s) "
                "y = Mul(n, g)", e=1e-5)
    ],
    "silu_fuse_pass": [pattern("x", "s = Sigmoid(x) y = Mul(x, s)")],
    "simplify_with_basic_ops_pass": [pattern("x", "t = Dropout(x) i = Identity(t) y = Abs(i)")],
    "slice_concat_chain_pass": [
        pattern("x, a, b", f"t = Concat{AXIS}(x, a) y = Concat{AXIS}(t, b)"),
        pattern("x, a, b, c, d, e, f", "t = Slice(x, a, b, c) y = Slice(t, d, e, f)"),
    ],
    "transpose_sink_pass": [
        pattern("x", "s = Transpose<perm: ints = @p>(x) " + chain(ACTIVATIONS, 0, "s", "t")
                + "y = Transpose<perm: ints = @q>(t)")
    ],
}  # fmt: skip


@pytest.mark.parametrize("name", PATTERNS)
def test_no_counter_example_is_found(name):
    entries = [json.dumps({"name": name, **entry}) for entry in PATTERNS[name]]
    for status, _, _, text in _core.test_rules(api.Config(), entries):
        assert status == "passed", text
