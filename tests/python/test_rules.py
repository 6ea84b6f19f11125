"""Rules in pipeline files: what they match, what they make, and how they are refused."""

import json

import numpy as np
import onnx
import pytest

SOFTSIGN = {
    "match": "(x, one) => (y) { a = Abs(x) d = Add(a, one) y = Div(x, d) }",
    "replace": "(x, one) => (y) { y = Softsign(x) }",
    "where": [{"value": "one", "equals": 1}],
}
X = np.random.default_rng(0).standard_normal((2, 3, 4)).astype(np.float32)


def graph(body, inputs="float[2,3,4] x", outputs="float[?,?,?] y", opset=17, constants=""):
    return (
        f'<ir_version: 8, opset_import: ["": {opset}, "old": 1]> g ({inputs}) => ({outputs}) '
        f"{constants and f'<{constants}>'} {{ {body} }}"
    )


def rule(match, replace, **more):
    return {"match": match, "replace": replace, **more}


class Session:
    def __init__(self, tenon, ort):
        self.tenon, self.ort = tenon, ort

    def write(self, model, *rules):
        self.model = onnx.parser.parse_model(model)
        onnx.save(self.model, self.tenon.folder / "m.onnx")
        pipeline = {"passes": ["my_pass"], "rules": [{"name": "my_pass", **r} for r in rules]}
        (self.tenon.folder / "p.json").write_text(json.dumps(pipeline))

    def optimize(self, model, *rules):
        self.write(model, *rules)
        self.tenon("opt", "m.onnx", "-o", "out.onnx", "--pipeline", "p.json")
        return onnx.load(self.tenon.folder / "out.onnx")

    def rewrite(self, model, *rules, inputs=None):
        """The operators that are left, once onnxruntime agrees that the outputs are as before."""
        out = self.optimize(model, *rules)
        onnx.checker.check_model(out, full_check=True)
        expected, actual = (self.ort(m, inputs or {"x": X}) for m in (self.model, out))
        for name, value in expected.items():
            np.testing.assert_allclose(actual[name], value, rtol=1e-5, atol=1e-6)
        return [node.op_type for node in out.graph.node]

    def miss(self, model, *rules, flags=()):
        self.write(model, *rules)
        (remark,) = self.tenon.json("explain", "m.onnx", "--pipeline", "p.json", *flags)["remarks"]
        assert not remark["applied"]
        return f"{remark['condition']}: {remark['detail']}"


@pytest.fixture
def session(tenon, ort):
    return Session(tenon, ort)


def softsign_model(one="float one = {1.0}", **more):
    return graph("a = Abs(x) d = Add(one, a) y = Div(x, d)", constants=one, **more)


def test_a_rule_matches_commuted_operands(session):
    assert session.rewrite(softsign_model(), SOFTSIGN) == ["Softsign"]


def test_a_rule_shows_in_lists_dumps_and_reports(session, tenon):
    session.write(softsign_model(), SOFTSIGN)
    report = tenon.json("opt", "m.onnx", "-o", "o.onnx", "--pipeline", "p.json", "--debug", "d")
    assert (report["passes"][0]["name"], report["passes"][0]["rewrites"]) == ("my_pass", 1)
    assert "Softsign" in (tenon.folder / "d/0_ir_my_pass.dot").read_text()
    listed = tenon.json("passes", "--all", "--pipeline", "p.json")["passes"]
    assert "one_equals" in next(p for p in listed if p["name"] == "my_pass")["conditions"]


def test_rules_are_written_back(session, tenon):
    session.write(softsign_model(), SOFTSIGN)
    written = tenon.json("passes", "--pipeline", "p.json")
    assert written["rules"] == [{"name": "my_pass", **SOFTSIGN}]
    (tenon.folder / "again.json").write_text(json.dumps(written))
    assert tenon.json("passes", "--pipeline", "again.json") == written


def test_entries_of_one_name_make_one_pass(session):
    model = graph("a = Neg(x) b = Neg(a) c = Relu(b) y = Relu(c)")
    negs = rule("(x) => (y) { n = Neg(x) y = Neg(n) }", "(x) => (x) {}")
    relus = rule("(x) => (y) { r = Relu(x) y = Relu(r) }", "(r) => (r) {}")
    assert session.rewrite(model, negs, relus) == ["Relu"]


def test_an_input_can_take_the_place_of_an_output(session):
    negs = rule("(x) => (y) { n = Neg(x) y = Neg(n) }", "(x) => (x) {}")
    assert session.rewrite(graph("a = Neg(x) y = Neg(a)"), negs) == ["Identity"]


LEAKY = rule(
    "(x) => (y) { y = LeakyRelu<alpha: float = @a>(x) }",
    "(x) => (y) { s = Constant<value_float: float = @a>() y = PRelu(x, s) }",
)


@pytest.mark.parametrize("attribute", ["", "<alpha = 0.3>"])
def test_a_bound_attribute_reaches_the_replacement(session, attribute):
    assert session.rewrite(graph(f"y = LeakyRelu{attribute}(x)"), LEAKY) == ["PRelu"]


def test_an_attribute_bound_twice_must_be_equal(session):
    twice = rule(
        "(x) => (y) { t = Transpose<perm: ints = @p>(x) y = Transpose<perm: ints = @p>(t) }",
        "(x) => (y) { y = Identity(x) }",
    )
    body = "t = Transpose<perm = [0, 2, 1]>(x) y = Transpose<perm = {}>(t)"
    assert session.rewrite(graph(body.format([0, 2, 1])), twice) == ["Identity"]
    assert session.miss(graph(body.format([1, 0, 2])), twice) == (
        "attributes: perm of Transpose 'y' is [1, 0, 2], but @p is [0, 2, 1]"
    )


def test_defaults_count_on_both_sides(session):
    elu = rule("(x) => (y) { y = Elu<alpha = 1>(x) }", "(x) => (y) { y = Celu(x) }")
    bare = {**elu, "match": "(x) => (y) { y = Elu(x) }"}
    assert session.rewrite(graph("y = Elu(x)"), elu) == ["Celu"]
    assert session.rewrite(graph("y = Elu<alpha = 1.0>(x)"), bare) == ["Celu"]
    other = graph("y = Elu<alpha = 2.0>(x)")
    assert session.miss(other, elu).startswith("attributes: alpha of Elu 'y' is 2")
    assert session.miss(other, bare).endswith("which the pattern does not mention")


CONV = (
    "c = Conv<kernel_shape = [1], strides = [1], pads = [0, 0], dilations = [1], group = 1>({}) "
    "y = Neg(c)"
)
WEIGHTS = "float[1,3,1] w = {1, 2, 3}, float[1] b = {5}"


def test_optional_operands(session):
    unbiased = rule(
        "(x, w) => (y) { c = Conv(x, w) y = Neg(c) }", "(x, w) => (y) { n = Neg(w) y = Conv(x, n) }"
    )
    plain, biased = (graph(CONV.format(o), constants=WEIGHTS) for o in ("x, w", "x, w, b"))
    assert session.rewrite(plain, unbiased) == ["Neg", "Conv"]
    assert session.miss(biased, unbiased) == (
        "operands: Conv 'c' has operand 2, which the pattern leaves out"
    )
    either = rule(
        "(x, w, b) => (y) { c = Conv(x, w, b) y = Neg(c) }",
        "(x, w, b) => (y) { c = Conv(x, w, b) z = Sub(c, c) y = Sub(z, c) }",
        optional=["b"],
    )
    for model in (plain, biased):
        assert session.rewrite(model, either) == ["Conv", "Sub", "Sub"]


def test_an_operand_left_out_in_the_middle(session):
    upper = rule('(x, hi) => (y) { y = Clip(x, "", hi) }', "(x, hi) => (y) { y = Min(x, hi) }")
    bounds = "float lo = {-1.0}, float hi = {0.5}"
    assert session.rewrite(graph('y = Clip(x, "", hi)', constants=bounds), upper) == ["Min"]
    assert session.miss(graph("y = Clip(x, lo, hi)", constants=bounds), upper).startswith(
        "operands"
    )


def test_constants_compare_by_value(session):
    inline = rule(
        "(x) => (y) { one = Constant<value_float = 1.0>() "
        "a = Abs(x) d = Add(a, one) y = Div(x, d) }",
        "(x) => (y) { y = Softsign(x) }",
    )
    assert session.rewrite(softsign_model("float[1] one = {1.0}"), inline) == ["Softsign"]
    assert session.miss(softsign_model("float one = {2.0}"), inline).startswith("constants: one is")


OLD_MEAN = "y = ReduceMean<axes = [1]>(x)"
NEW_MEAN = "axes = Constant<value_ints = [1]>() y = ReduceMean(x, axes)"
THIRD = "n = Constant<value_float = 3.0>() y = Div(s, n)"


@pytest.mark.parametrize("opset", [11, 13, 18])
@pytest.mark.parametrize("match", [OLD_MEAN, NEW_MEAN])
@pytest.mark.parametrize(
    "total",
    ["s = ReduceSum<axes = [1]>(x)", "a = Constant<value_ints = [1]>() s = ReduceSum(x, a)"],
)
def test_any_spelling_suits_any_opset(session, opset, match, total):
    model = graph(NEW_MEAN if opset >= 18 else OLD_MEAN, opset=opset)
    mean = rule(f"(x) => (y) {{ {match} }}", f"(x) => (y) {{ {total} {THIRD} }}")
    assert session.rewrite(model, mean) == ["ReduceSum", "Div"]


def test_an_old_attribute_binds_from_an_operand(session):
    pair = rule(
        "(x) => (y) { u = Unsqueeze<axes: ints = @a>(x) y = Squeeze<axes: ints = @a>(u) }",
        "(x) => (y) { y = Identity(x) }",
        where=[{"attribute": "a", "equals": [1]}],
    )
    body = "u = Unsqueeze(x, a) y = Squeeze(u, a)"
    assert session.rewrite(graph(body, constants="int64[1] a = {1}"), pair) == ["Identity"]
    assert session.miss(graph(body, constants="int64[1] a = {0}"), pair) == (
        "a_equals: @a is [0], not [1]"
    )


def test_the_models_opset_says_what_a_default_is(session):
    # Before opset 13, Softmax flattens the axes from 1 on.
    spelled = rule("(x) => (y) { y = Softmax(x) }", "(x) => (y) { l = LogSoftmax(x) y = Exp(l) }")
    for opset in (11, 13):
        model = graph("y = Softmax(x)", "float[2,3] x", "float[2,3] y", opset)
        assert session.rewrite(model, spelled, inputs={"x": X[:, :, 0]}) == ["LogSoftmax", "Exp"]


def test_a_root_with_several_results(session):
    halves = rule(
        "(x) => (a, b) { a, b = Split(x) }",
        "(x) => (b, a) { i = Constant<value_ints = [0]>() j = Constant<value_ints = [1]>() "
        "a = Gather(x, i) b = Gather(x, j) }",
    )
    model = graph("p, q = Split(x) y = Sub(p, q)")
    assert session.rewrite(model, halves) == ["Gather", "Gather", "Sub"]
    first = rule("(x) => (a) { a, b = Split(x) }", "(x) => (x) {}")
    assert session.miss(model, first).startswith("other_results_unused: 'q'")


@pytest.mark.parametrize(
    ("opset", "resize"),
    [(9, "Upsample(x, s)"), (10, "Resize(x, s)"), (11, "Resize{}(x, none, s)")],
)
def test_operands_that_the_ir_moves_or_drops(session, opset, resize):
    resize = resize.format(
        '<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">'
    )
    inputs = "x, none, s" if opset == 11 else "x, s"
    sink = rule(
        f"({inputs}) => (y) {{ u = {resize} y = Neg(u) }}",
        f"({inputs}) => (y) {{ n = Neg(x) y = {resize.replace('(x', '(n')} }}",
    )
    constants = "float[3] s = {1, 1, 2}, float[0] none = {}"
    model = graph(f"u = {resize} y = Neg(u)", opset=opset, constants=constants)
    assert session.rewrite(model, sink) == ["Neg", "Upsample" if opset == 9 else "Resize"]


def test_a_rule_reaches_into_branches(session):
    branch = "g () => (r{0}) {{ a{0} = Abs(x) d{0} = Add(a{0}, one) r{0} = Div(x, d{0}) }}"
    model = graph(
        f"y = If<then_branch = {branch.format(1)}, else_branch = {branch.format(2)}>(c)",
        constants="float one = {1.0}, bool c = {1}",
    )
    (node,) = session.optimize(model, SOFTSIGN).graph.node
    assert [[n.op_type for n in a.g.node] for a in node.attribute] == [["Softsign"]] * 2


def test_the_models_own_function_on_both_sides(session):
    model = graph("a = Neg(x) y = old.Flip(a)") + (
        '<domain: "old", opset_import: ["": 17]> Flip (v) => (w) { w = Neg(v) }'
    )
    swap = rule(
        "(x) => (y) { a = Neg(x) y = old.Flip(a) }", "(x) => (y) { a = old.Flip(x) y = Neg(a) }"
    )
    assert session.rewrite(model, swap) == ["Flip", "Neg"]


def test_custom_domains_on_both_sides(session):
    fuse = rule(
        "(x) => (y) { t = old.Scale<by: float = @k>(x) y = Relu(t) }",
        "(x) => (y) { y = com.vendor.ScaleRelu<gain: float = @k>(x) }",
        opsets={"com.vendor": 3},
    )
    model = graph("a = Abs(x) t = old.Scale<by = 2.5>(a) r = Relu(t) y = Neg(r)")
    out = session.optimize(model, fuse)
    onnx.checker.check_model(out)
    fused = out.graph.node[1]
    assert (fused.domain, fused.op_type, fused.attribute[0].f) == ("com.vendor", "ScaleRelu", 2.5)
    assert {o.domain: o.version for o in out.opset_import}["com.vendor"] == 3


def test_a_rule_may_write_an_operator_of_onnxruntime(session):
    fast = rule(
        "(x) => (y) { s = Sigmoid(x) y = Mul(x, s) }",
        "(x) => (y) { y = com.microsoft.QuickGelu<alpha = 1.0>(x) }",
    )
    model = graph("s = Sigmoid(x) m = Mul(x, s) y = Neg(m)")
    assert session.rewrite(model, fast) == ["QuickGelu", "Neg"]


def test_an_unknown_operator_takes_the_type_of_what_it_replaces(session):
    fast = rule(
        "(x) => (y) { s = Sigmoid(x) y = Mul(x, s) }",
        "(x) => (y) { y = com.vendor.Silu<alpha = 1.0>(x) }",
    )
    model = graph("s = Sigmoid(x) m = Mul(x, s) y = Neg(m)")
    assert [node.op_type for node in session.optimize(model, fast).graph.node] == ["Silu", "Neg"]
    assert "float32[2, 3, 4] = com.vendor.Silu" in (
        session.tenon("print", "m.onnx", "--pipeline", "p.json").stdout
    )
    assert session.miss(model, fast, flags=["--target", "cpu"]).startswith("target_can_write")


@pytest.mark.parametrize(
    ("holds", "fails", "expected"),
    [
        ({"equals": 1}, {"equals": 2}, "one_equals: one is"),
        ({"equals": 1.001, "tolerance": 0.01}, {"equals": 1.001}, "one_equals: one is"),
        ({"equals": [1]}, {"equals": [1, 1]}, "one_equals: one is"),
        ({"constant": True}, {"constant": False}, "one_constant: one is constant 'one'"),
        ({"rank": 0}, {"rank": 1, "name": "is_list"}, "is_list: one ('one') is float32[]"),
        ({"type": ["float", "int8"]}, {"type": "float16"}, "one_type: one ('one') is float32, not"),
        ({"same_shape": "one"}, {"same_shape": "x"}, "one_same_shape: one ('one') is float32[]"),
        ({"within": {"above": 0, "max": 1}}, {"within": {"below": 1}}, "one_within: one is"),
        ({"rank": {"max": 1}}, {"rank": {"min": 1}}, "one_rank: one ('one') is float32[], not"),
        ({"elements": 1}, {"elements": {"min": 2}}, "one_elements: one ('one') is float32[], not"),
        ({"same_value": "one"}, {"same_value": "x"}, "one_same_value: one ('one') is float32[]"),
    ],
)
def test_where(session, holds, fails, expected):
    holding, failing = ({**SOFTSIGN, "where": [{"value": "one", **w}]} for w in (holds, fails))
    assert session.rewrite(softsign_model(), holding) == ["Softsign"]
    assert session.miss(softsign_model(), failing).startswith(expected)


def test_what_the_driver_and_the_target_refuse(session):
    escaping = softsign_model(outputs="float[2,3,4] y, float[2,3,4] a")
    assert session.miss(escaping, SOFTSIGN) == "no_outside_use: 'a' is also a graph output"
    broadcasting = softsign_model("float[1,1,1,1] one = {1.0}", outputs="float[1,2,3,4] y")
    assert session.miss(broadcasting, SOFTSIGN).startswith("well_typed: 'y' is float32[1, 2, 3, 4]")
    too_new = {**SOFTSIGN, "replace": "(x) => (y) { y = Gelu(x) }"}
    assert session.miss(softsign_model(), too_new).startswith(
        "target_can_write: Gelu cannot be written at opset 17"
    )


@pytest.mark.parametrize("body", ["y = Abs(x)", "a = Abs(x) y = Abs(a)"])
def test_a_rule_that_never_settles_is_named(session, tenon, body):
    session.write(softsign_model(), rule("(x) => (y) { y = Abs(x) }", f"(x) => (y) {{ {body} }}"))
    error = tenon("opt", "m.onnx", "-o", "o.onnx", "--pipeline", "p.json", status=1).stderr
    assert "rule 'my_pass'" in error and "never settles" in error
    assert not (tenon.folder / "o.onnx").exists()


@pytest.mark.parametrize(
    ("change", "path", "words"),
    [
        ({"match": "(x) => (y) { y = Abs(x }"}, "match", "not valid ONNX text"),
        ({"match": "(x) => (y) { y = Abs(x) } z"}, "match", "not valid ONNX text"),
        ({"match": ""}, "match", "not valid ONNX text"),
        ({"match": "(x) => (y) { y = Reloo(x) }"}, "match", "Did you mean 'Relu'"),
        ({"match": "(x) => (y) { y = Elu<alfa = 1.0>(x) }"}, "match", "Did you mean 'alpha'"),
        ({"match": '(x) => (y) { y = Elu<alpha = "a">(x) }'}, "match", "should be"),
        ({"match": "(x) => (y) { y = Add(x) }"}, "match", "does not take 1 operands"),
        ({"match": "(x) => (y) { y = Cast(x) }"}, "match", "needs its attribute 'to'"),
        ({"match": "(x) => (y) { y = Abs(z) }"}, "match", "nothing defines 'z'"),
        ({"match": "(x) => (y) { y = Abs(y) }"}, "match", "cycle"),
        ({"match": "(x) => (y) { a = Neg(x) y = Abs(x) }"}, "match", "disconnected: 'a'"),
        ({"match": "(x, one) => (y) { y = Abs(x) }"}, "match", "disconnected: 'one'"),
        ({"match": "(x, one) => (y, z) { y = Abs(x) z = Neg(one) }"}, "match", "share no value"),
        ({"match": "(x) => (y, y) { y = Abs(x) }"}, "match", "listed twice"),
        ({"match": "(x...) => (y) { y = Abs(x...) }"}, "match", "does not take a list"),
        ({"match": "(x) => (y) { a... = Abs(x) y = Sum(a...) }"}, "match", "does not give a list"),
        ({"match": "(x...) => (y...) { y... = Abs(x...) }"}, "match", "cannot be an output"),
        ({"match": "(x) => (y) { c = Chain(x) y = Abs(c) }"}, "match", "its attribute 'ops'"),
        ({"match": '(x) => (y) { c = Chain<ops = ["Nag"]>(x) y = Abs(c) }'}, "match", "'Neg'"),
        ({"match": '(x) => (y) { y = Chain<ops = ["Neg"]>(x) }'}, "match", "of an operator"),
        ({"replace": '(x) => (y) { y = Chain<of = "a">(x) }'}, "replace", "no Chain of the match"),
        ({"replace": "(x) => (y) { [mine] y = Abs(x) }"}, "replace", "cannot be given a name"),
        ({"replace": "(x) => (y) { p... = Split(x) y = Sum(p...) }"}, "replace", "how long"),
        ({"shared": ["y"]}, "shared[0]", "not bind 'y'"),
        ({"compute": ["x"]}, "compute[0]", "no node of 'replace' gives 'x'"),
        ({"scope": "/"}, "scope", "cannot be empty"),
        ({"where": [{"value": "x", "count": 2}]}, "where[0].count", "neither a list nor a chain"),
        ({"where": [{"value": "x", "shape": ["...", "..."]}]}, "where[0].shape[1]", "only one"),
        ({"match": "(x) => (x) {}"}, "match", "result of an operator"),
        ({"match": "(float[2] x) => (y) { y = Abs(x) }"}, "match", "is given a type"),
        ({"replace": "(xx) => (y) { y = Abs(xx) }"}, "replace", "Did you mean 'x'"),
        ({"replace": "(x) => (y) { y = Elu<alpha: float = @a>(x) }"}, "replace", "not bind 'a'"),
        ({"replace": "(x) => (y, x) { y = Abs(x) }"}, "replace", "2 outputs"),
        ({"replace": "(x) => (y) { y = tenon.Nothing(x) }"}, "replace", "no operator"),
        ({"where": [{"value": "on", "rank": 0}]}, "where[0].value", "Did you mean 'one'"),
        ({"where": [{"value": "x", "rnk": 0}]}, "where[0].rnk", "Did you mean 'rank'"),
        ({"where": [{"value": "x"}]}, "where[0]", "tests nothing"),
        ({"where": [{"value": "x", "type": "real"}]}, "where[0].type", "not an element type"),
        ({"where": [{"attribute": "a", "equals": 1}]}, "where[0].attribute", "not bind 'a'"),
        ({"name": "graph_viz_pass"}, "name", "there is already a pass"),
        ({"wher": []}, "wher", "Did you mean 'where'"),
    ],
)
def test_a_faulty_rule_gives_its_path_before_the_model_is_read(session, tenon, change, path, words):
    session.write(softsign_model(), {**SOFTSIGN, **change})
    (tenon.folder / "m.onnx").write_text("not a model")
    error = tenon("opt", "m.onnx", "-o", "o.onnx", "--pipeline", "p.json", status=1).stderr
    assert f"p.json: $.rules[0].{path}: " in error
    assert words in error


def test_a_rule_that_no_list_names_gets_a_warning(session, tenon):
    session.write(softsign_model(), SOFTSIGN)
    assert tenon("passes", "--pipeline", "p.json").stderr == ""
    assert tenon("passes", "--pipeline", "p.json", "--skip", "my_pass").stderr == ""
    (tenon.folder / "p.json").write_text(json.dumps({"rules": [{"name": "my_pass", **SOFTSIGN}]}))
    assert "'my_pass' never runs" in tenon("passes", "--pipeline", "p.json").stderr
