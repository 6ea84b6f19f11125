"""`tenon test-rules` catches rules that are subtly wrong, and accuses none that is right."""

import json

import pytest
import tenon as api

FLOATS = ["float16", "float32", "float64"]


def rule(inputs, match, replace, *where, **keys):
    return {
        "match": f"({inputs}) => (y) {{ {match} }}",
        "replace": f"({inputs}) => (y) {{ {replace} }}" if replace else "(x) => (x) {}",
        "where": list(where),
        **keys,
    }


def value(name, /, **tests):
    return {"value": name, **tests}


def number(name, x):
    return f"{name}0 = Constant<value_float = {float(x)}>() {name} = CastLike({name}0, x) "


AXIS = "<axis: int = @a>"
CONV = "Conv<strides: ints = @s, pads: ints = @p, group: int = @g>"
ONE = value("c", equals=1)
FLOAT = value("x", type=FLOATS)
SCALAR = value("c", rank=0)
HALVES = "x, c", "y = Div(x, c)", "r = Reciprocal(c) y = Mul(x, r)"
SCALED_RELU = "x, c", "m = Mul(x, c) y = Relu(m)", "r = Relu(x) y = Mul(r, c)"
SCALED_PRODUCT = "x, w, c", "p = MatMul(x, w) y = Mul(p, c)", "v = Mul(w, c) y = MatMul(x, v)"
SHIFTED_SOFTMAX = "x, c", "s = Add(x, c) y = Softmax(s)", "y = Softmax(x)"
NOT_LESS = "x, z", "l = Less(x, z) y = Not(l)", "y = GreaterOrEqual(x, z)"
ROOT_OF_SQUARE = "x", "s = Mul(x, x) y = Sqrt(s)"
LEAKY = "x", "l = LeakyRelu<alpha: float = @a>(x) y = Relu(l)", "y = Relu(x)"
TWO_TRANSPOSES = "t = Transpose<perm{0}>(x) y = Transpose<perm{0}>(t)"
RESHAPES = "x, s, t", "r = Reshape(x, s) y = Reshape(r, t)", "y = Reshape(x, t)"
SCALED_POOL = (
    "x, c",
    "m = Mul(x, c) y = MaxPool<kernel_shape: ints = @k>(m)",
    "p = MaxPool<kernel_shape: ints = @k>(x) y = Mul(p, c)",
)
SCALED_CONV = "x, w, b, c", f"p = {CONV}(x, w, b) y = Mul(p, c)"
EINSUM = "x, w", 'y = Einsum<equation = "bij,bjk->bik">(x, w)', "y = MatMul(x, w)"
QUANTIZED_RELU = (
    "x, s, z",
    "r = Relu(x) y = QuantizeLinear(r, s, z)",
    "y = QuantizeLinear(x, s, z)",
)
RESIZED = 'a = Resize{0}(x, "", s) y = Relu(a)', 'a = Relu(x) y = Resize{0}(a, "", s)'
SUM_AS = "a = Cast<to = {0}>(x) b = Cast<to = {0}>(z) s = Add(a, b) y = CastLike(s, x)"
MEAN_POOL = "AveragePool<kernel_shape: ints = @k, pads: ints = @p{}>"
SHIFTED_POOL = f"a = Add(x, c) y = {MEAN_POOL}(a)", f"a = {MEAN_POOL}(x) y = Add(a, c)"
NORM = "x, g", "y = LayerNormalization<epsilon: float = @e>(x, g)"

WRONG = {
    "one_broadcasts": rule("x, c", "y = Mul(x, c)", "", ONE),
    "times_zero": rule("x, c", "y = Mul(x, c)", "s = Shape(x) y = Expand(c, s)",
                       value("c", equals=0, rank=0)),
    "negative_scale": rule(*SCALED_RELU, SCALAR),
    "scale_by_rows": rule(*SCALED_PRODUCT),
    "shift_by_columns": rule(*SHIFTED_SOFTMAX),
    "unordered_nan": rule(*NOT_LESS),
    "root_of_square": rule(*ROOT_OF_SQUARE, ""),
    "negative_slope": rule(*LEAKY),
    "any_permutation": rule("x", TWO_TRANSPOSES.format(": ints = @p"), ""),
    "copied_size": rule(*RESHAPES),
    "pool_of_negated": rule(*SCALED_POOL, SCALAR),
    "unscaled_bias": rule(*SCALED_CONV, f"v = Mul(w, c) y = {CONV}(x, v, b)", SCALAR),
    "lost_epsilon": rule(*NORM, "y = LayerNormalization(x, g)"),
    "exp_of_log": rule("x", "l = Log(x) y = Exp(l)", ""),
    "whole_division": rule("x, a, b", "d = Div(x, a) y = Mul(d, b)", "m = Mul(x, b) y = Div(m, a)"),
    "through_half": rule("x", "h = Cast<to = 10>(x) y = Cast<to = 1>(h)", ""),
    "through_float": rule("x", "h = Cast<to = 1>(x) y = Cast<to = 7>(h)", ""),
    "ties_to_even": rule("x", "y = Round(x)", number("h", 0.5) + "s = Add(x, h) y = Floor(s)"),
    "tanh_gelu": rule("x", "y = Gelu(x)", 'y = Gelu<approximate = "tanh">(x)'),
    "softplus_overflows": rule("x", "y = Softplus(x)",
                               number("o", 1) + "e = Exp(x) s = Add(e, o) y = Log(s)"),
    "softmax_axis": rule("x", f"s = Softmax{AXIS}(x) y = Log(s)", "y = LogSoftmax(x)"),
    "regrouped_difference": rule("x, a, b", "d = Sub(x, a) y = Sub(d, b)",
                                 "d = Sub(a, b) y = Sub(x, d)"),
    "disjoint_clips": rule("x, a, b, c, d", "t = Clip(x, a, b) y = Clip(t, c, d)",
                           "l = Max(a, c) h = Min(b, d) y = Clip(x, l, h)"),
    "padded_maximum": rule("x, p", "t = Pad(x, p) y = Sigmoid(t)", "t = Sigmoid(x) y = Pad(t, p)"),
    "swapped_factors": rule("x, w", "p = MatMul(x, w) y = Transpose(p)",
                            "a = Transpose(x) b = Transpose(w) y = MatMul(a, b)"),
    "relu_of_sum": rule("xs...", "rs... = Relu(xs...) y = Sum(rs...)",
                        "s = Sum(xs...) y = Relu(s)"),
    "last_tie": rule("x", "n = Neg(x) y = ArgMax<select_last_index: int = @l>(n)",
                     "y = ArgMin(x)"),
    "sigmoid_slope": rule("x", "h = HardSigmoid(x) y = Mul(x, h)", "y = HardSwish(x)"),
    "power_of_power": rule("x, a, b", "p = Pow(x, a) y = Pow(p, b)",
                           "m = Mul(a, b) y = Pow(x, m)"),
    "negation_in_chain": rule("x", 'r = Relu(x) t = Chain<ops = ["Transpose", "Neg"]>(r) '
                              "y = Relu(t)", 'r = Relu(x) y = Chain<of = "t">(r)'),
    "long_slice": rule("x, s, e", "y = Slice(x, s, e)", "", value("s", equals=0),
                       value("e", within={"min": 1000})),
    "last_index": rule("x, i", "y = Gather(x, i)",
                       "o = Constant<value_ints = [1]>() e = Add(i, o) y = Slice(x, i, e)",
                       value("i", shape=[1])),
    "sum_in_half": rule("x, z", "y = Add(x, z)", SUM_AS.format(10), value("x", type="int32")),
    "equal_as_floats": rule("x, z", "a = Cast<to = 1>(x) b = Cast<to = 1>(z) y = Equal(a, b)",
                            "y = Equal(x, z)", value("x", type="int64", same_type="z")),
    "signed_levels": rule(*QUANTIZED_RELU, value("z", equals=0)),
    "blended_relu": rule("x, s", *(t.format("<mode: string = @m>") for t in RESIZED)),
    "counted_padding": rule("x, c", *(t.format(", count_include_pad = 1") for t in SHIFTED_POOL),
                            SCALAR),
    "reset_order": rule("x, w, r", "y = GRU<hidden_size = 2, linear_before_reset = 1>(x, w, r) ",
                        "y = GRU<hidden_size = 2>(x, w, r)"),
}  # fmt: skip

RIGHT = {
    "times_one": rule("x, c", "y = Mul(x, c)", "", ONE, SCALAR),
    "positive_scale": rule(*SCALED_RELU, value("c", within={"above": 0}), FLOAT),
    "scale_into_weight": rule(*SCALED_PRODUCT, SCALAR, compute=["v"]),
    "shift_of_softmax": rule(*SHIFTED_SOFTMAX, value("c", rank=0, constant=True)),
    "ordered_integers": rule(*NOT_LESS, value("x", type=["int32", "int64"])),
    "absolute_value": rule(*ROOT_OF_SQUARE, "y = Abs(x)"),
    "positive_slope": rule(*LEAKY, {"attribute": "a", "within": {"above": 0}}),
    "swap_twice": rule("x", TWO_TRANSPOSES.format(" = [0, 2, 1]"), ""),
    "positive_sizes": rule(*RESHAPES, value("t", within={"min": 1})),
    "pool_of_scaled": rule(*SCALED_POOL, value("c", rank=0, within={"above": 0}), FLOAT),
    "scaled_bias": rule(*SCALED_CONV, f"v = Mul(w, c) d = Mul(b, c) y = {CONV}(x, v, d)", SCALAR),
    "usual_epsilon": rule(*NORM, "y = LayerNormalization(x, g)",
                          {"attribute": "e", "equals": 1e-5}),
    "reciprocal": rule(*HALVES, FLOAT),
    "through_double": rule("x", "h = Cast<to = 11>(x) y = Cast<to = 1>(h)", ""),
    "softplus": rule("x, c", "e = Exp(x) s = Add(e, c) y = Log(s)", "y = Softplus(x)", ONE, SCALAR),
    "softsign": rule("x, c", "a = Abs(x) d = Add(a, c) y = Div(x, d)", "y = Softsign(x)", ONE,
                     SCALAR),
    "log_softmax": rule("x", f"s = Softmax{AXIS}(x) y = Log(s)", f"y = LogSoftmax{AXIS}(x)"),
    "difference": rule("x, a, b", "d = Sub(x, a) y = Sub(d, b)", "s = Add(a, b) y = Sub(x, s)"),
    "common_factor": rule("x, a, b", "p = Mul(x, a) q = Mul(x, b) y = Add(p, q)",
                          "s = Add(a, b) y = Mul(x, s)"),
    "product_of_exps": rule("x, z", "a = Exp(x) b = Exp(z) y = Mul(a, b)",
                            "s = Add(x, z) y = Exp(s)"),
    "three_matrices": rule("x, a, b", "p = MatMul(x, a) y = MatMul(p, b)",
                           "p = MatMul(a, b) y = MatMul(x, p)", value("a", rank=2),
                           value("b", rank=2)),
    "gemm": rule("x, w, b", "p = MatMul(x, w) y = Add(p, b)", "y = Gemm(x, w, b)",
                 value("x", rank=2), value("w", shape=["?", "n"]), value("b", shape=["n"])),
    "one_relu": rule("xs...", f"rs... = Relu(xs...) y = Concat{AXIS}(rs...)",
                     f"c = Concat{AXIS}(xs...) y = Relu(c)"),
    "split_and_join": rule("x", f"parts... = Split{AXIS}(x) y = Concat{AXIS}(parts...)", ""),
    "softmax": rule("x", "e = Exp(x) s = ReduceSum<axes = [-1]>(e) y = Div(e, s)",
                    "y = Softmax(x)"),
    "mish": rule("x", "s = Softplus(x) t = Tanh(s) y = Mul(x, t)", "y = Mish(x)"),
    "gelu": rule("x, r, c, h", "d = Div(x, r) e = Erf(d) s = Add(e, c) m = Mul(x, s) y = Mul(m, h)",
                 "y = Gelu(x)", value("r", equals=1.41421356, rank=0), ONE, SCALAR,
                 value("h", equals=0.5, rank=0)),
    "de_morgan": rule("x, z", "a = Not(x) b = Not(z) y = And(a, b)", "o = Or(x, z) y = Not(o)"),
    "negated_condition": rule("c, x, z", "n = Not(c) y = Where(n, x, z)", "y = Where(c, z, x)"),
    "scoped": rule("x", "n = Neg(x) y = Abs(n)", "y = Abs(x)", scope="encoder"),
    "moves_in_chain": rule("x", 'r = Relu(x) t = Chain<ops = ["Transpose", "Reshape"]>(r) '
                           "y = Relu(t)", 'r = Relu(x) y = Chain<of = "t">(r)'),
    "einsum": rule(*EINSUM),
    "sum_in_int64": rule("x, z", "y = Add(x, z)", SUM_AS.format(7), value("x", type="int32")),
    "unsigned_levels": rule(*QUANTIZED_RELU, value("z", equals=0, type="uint8")),
    "nearest_relu": rule("x, s", *(t.format("") for t in RESIZED)),
    "uncounted_padding": rule("x, c", *(t.format("") for t in SHIFTED_POOL), SCALAR),
    "inverse_root": rule("x, c", "y = Pow(x, c)", "s = Sqrt(x) y = Reciprocal(s)",
                         value("c", equals=-0.5, rank=0), FLOAT),
}  # fmt: skip


def try_rule(entry):
    return api.test_rules([{"name": "my_pass", **entry}])[0]


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_rule_is_caught(name):
    finding = try_rule(WRONG[name])
    assert finding.status == "wrong", finding.text
    assert "the rewrite fails" not in finding.text


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_rule_passes(name):
    finding = try_rule(RIGHT[name])
    assert finding.status == "passed", finding.text


def test_the_counter_example_is_smallest_and_its_condition_mends_the_rule():
    entry = WRONG["negative_scale"]
    finding = try_rule(entry)
    assert "input x: float32[]" in finding.text
    assert finding.condition == value("c", within={"min": 0})
    mended = {**entry, "where": [*entry["where"], finding.condition]}
    assert try_rule(mended).status == "passed"


def test_a_rule_in_python():
    def pattern(op, x, c):
        return op.Relu(op.Add(x, c))

    def wrong(op, x, c):
        return op.Add(op.Relu(x), c)

    def right(op, x, c):
        return op.Relu(op.Add(c, x))

    rules = [api.Rule(pattern, wrong, name="a"), api.Rule(pattern, right, name="b")]
    assert [finding.status for finding in api.test_rules(rules)] == ["wrong", "passed"]


def test_the_numbers_in_a_python_condition_are_tried():
    def gate(op, x, c):
        return op.Mul(x, op.Sigmoid(op.Mul(x, c)))

    def is_quick_gelu(c):
        return c.constant is not None and c.shape == [] and abs(c.constant - 1.702) < 1e-3

    (finding,) = api.test_rules([api.Rule(gate, lambda op, x: op.Gelu(x), is_quick_gelu)])
    assert finding.status == "wrong" and "1.702" in finding.text


def test_a_function_that_raises_is_a_finding():
    rule = api.Rule(lambda op, x: op.Neg(x), lambda op, x: x, lambda x: x.shape[3] < 0, name="a")
    (finding,) = api.test_rules([rule])
    assert finding.status == "wrong" and "IndexError" in finding.text and "Neg(x)" in finding.text


def run_command(tenon, entry, status):
    (tenon.folder / "p.json").write_text(json.dumps({"rules": [{"name": "my_pass", **entry}]}))
    return tenon("test-rules", "--pipeline", "p.json", status=status).stdout


def test_the_command_exits_3_for_a_wrong_rule(tenon):
    assert "not a proof" in run_command(tenon, RIGHT["mish"], 0)
    assert "wrong    my_pass" in run_command(tenon, WRONG["exp_of_log"], 3)


def test_a_rule_without_an_instance_fails(tenon):
    never = rule("x", "y = Relu(x)", "", value("x", rank=1), value("x", rank=2, name="matrix"))
    assert "untested my_pass\n  the condition matrix fails" in run_command(tenon, never, 3)
