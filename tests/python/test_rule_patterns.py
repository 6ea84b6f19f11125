"""Lists, chains, several outputs, names and computed weights, in JSON and in Python alike."""

import numpy as np
import onnx
import pytest
import tenon
from tenon import Rule

X = np.random.default_rng(0).standard_normal((2, 4)).astype(np.float32)


def model(body, outputs="y", constants="", inputs="float[2,4] x"):
    typed = ", ".join(f"float[?,?] {name}" for name in outputs.split())
    return onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["": 17]> g ({inputs}) => ({typed}) '
        f"{constants and f'<{constants}>'} {{ {body} }}"
    )


def written(match, replace, **keys):
    return {"name": "mine", "match": match, "replace": replace, **keys}


def both(in_json, in_python):
    return pytest.mark.parametrize("rule", [in_json, in_python], ids=["json", "python"])


def operators(graph):
    return " ".join(node.op_type for node in graph.node)


@pytest.fixture
def rewrite(ort):
    """Returns the rewritten graph, once onnxruntime agrees that the outputs are as before."""

    def run(source, rule):
        result = tenon.rewrite(source, [rule])
        onnx.checker.check_model(result, full_check=True)
        actual = ort(result, {"x": X})
        for name, expected in ort(source, {"x": X}).items():
            np.testing.assert_allclose(actual[name], expected, rtol=1e-5, atol=1e-5)
        return result.graph

    return run


def remarks(source, rule):
    name = rule.name if isinstance(rule, Rule) else rule["name"]
    found = tenon.explain(source, rules=[rule], passes=[name])
    return ["fired" if r.applied else f"{r.condition}: {r.detail}" for r in found]


def conditions(source, rule):
    return [remark.split(":")[0] for remark in remarks(source, rule)]


def computable(w, s):
    return w.constant is not None and s.constant is not None


WEIGHTS = "float[4,2] w = {1, 2, 3, 4, 5, 6, 7, 8}, float[4,2] v = {0, 1, 0, 2, 0, 3, 1, 1}"


@both(
    written(
        "(x, w, s) => (y) { p = MatMul(x, w) y = Mul(p, s) }",
        "(x, w, s) => (y) { ws = Mul(w, s) y = MatMul(x, ws) }",
        compute=["ws"],
    ),
    Rule(
        lambda op, x, w, s: op.Mul(op.MatMul(x, w), s),
        lambda op, x, w, s: op.MatMul(x, w.constant * s.constant),
        computable,
    ),
)
def test_a_weight_is_computed(rewrite, rule):
    graph = rewrite(model("p = MatMul(x, w) y = Mul(s, p)", "y", WEIGHTS + ", float s = {2}"), rule)
    assert operators(graph) == "MatMul"
    (weight,) = map(onnx.numpy_helper.to_array, graph.initializer)
    assert weight.ravel().tolist() == [2, 4, 6, 8, 10, 12, 14, 16]
    fed = model("p = MatMul(x, w) y = Mul(p, s)", "y", WEIGHTS, "float[2,4] x, float s")
    assert conditions(fed, rule) == ["computable"]


def test_known_sizes_and_types_can_be_computed(rewrite):
    rule = written(
        "(x) => (y) { y = ReduceMean<axes = [1]>(x) }",
        "(x) => (y) { s = ReduceSum<axes = [1]>(x) size = Shape<start = 1>(x) "
        "n = CastLike(size, x) y = Div(s, n) }",
        compute=["n"],
    )
    body = "y = ReduceMean<axes = [1]>(x)"
    assert operators(rewrite(model(body, inputs="float[N,4] x"), rule)) == "ReduceSum Div"
    assert remarks(model(body, inputs="float[2,N] x"), rule) == [
        "computable: 'x' is not a constant"
    ]


@both(
    written(
        "(xs...) => (y) { rs... = Elu<alpha: float = @k>(xs...) "
        "y = Concat<axis: int = @a>(rs...) }",
        "(xs...) => (y) { c = Concat<axis: int = @a>(xs...) y = Elu<alpha: float = @k>(c) }",
    ),
    Rule(
        lambda op, xs, k, a: op.Concat(*[op.Elu(x, alpha=k) for x in xs], axis=a),
        lambda op, xs, k, a: op.Elu(op.Concat(*xs, axis=a), alpha=k),
    ),
)
def test_a_node_for_each_operand(rewrite, rule):
    def joined(last, outputs="y"):
        body = f"n = Neg(x) a = Elu(x) b = Elu(n) c = {last}(x) y = Concat<axis = 1>(a, b, c, a)"
        return model(body, outputs)

    assert operators(rewrite(joined("Elu"), rule)) == "Neg Concat Elu"
    assert remarks(joined("Tanh"), rule) == []
    assert conditions(joined("Elu<alpha = 2.0>"), rule) == ["attributes"]
    assert remarks(joined("Elu", "y b"), rule) == ["no_outside_use: 'b' is also a graph output"]


@both(
    written(
        "(a..., b..., c...) => (y) { s = Sum(b...) y = Sum(a..., s, c...) }",
        "(a..., b..., c...) => (y) { y = Sum(a..., b..., c...) }",
    ),
    Rule(lambda op, a, b, c: op.Sum(*a, op.Sum(*b), *c), lambda op, a, b, c: op.Sum(*a, *b, *c)),
)
def test_runs_of_operands(rewrite, rule):
    source = model("n = Exp(x) p = Sum(x, n) q = Sum(n, n, x) y = Sum(p, x, q)")
    assert list(rewrite(source, rule).node[-1].input) == ["x", "n", "x", "n", "n", "x"]


@both(
    written(
        "(x) => (y) { ps... = Split<axis: int = @a>(x) ns... = Neg(ps...) "
        "y = Concat<axis: int = @a>(ns...) }",
        "(x) => (y) { y = Neg(x) }",
    ),
    Rule(
        lambda op, x, a: op.Concat(*map(op.Neg, op.Split(x, axis=a, _outputs="ps...")), axis=a),
        lambda op, x: op.Neg(x),
    ),
)
def test_all_the_results_of_a_node(rewrite, rule):
    body = "p, q = Split<axis = 1>(x) a = Neg(p) b = Neg(q) y = Concat<axis = 1>({})"
    assert operators(rewrite(model(body.format("a, b")), rule)) == "Neg"
    assert remarks(model(body.format("b, a")), rule) == []


def test_an_operand_that_repeated_nodes_have_in_common(rewrite):
    rule = written(
        "(xs..., c) => (y) { ms... = Mul(xs..., c) y = Sum(ms...) }",
        "(xs..., c) => (y) { s = Sum(xs...) y = Mul(s, c) }",
        where=[{"value": "xs...", "count": {"min": 2}, "rank": 2}],
    )
    constants = "float c = {2}, float same = {2}, float other = {3}"
    body = "n = Exp(x) a = Mul(c, x) b = Mul(n, {}) y = Sum(a, b)"
    assert operators(rewrite(model(body.format("same"), "y", constants), rule)) == "Exp Sum Mul"
    assert remarks(model(body.format("other"), "y", constants), rule) == []
    assert remarks(model("a = Mul(x, c) y = Sum(a)", "y", constants), rule) == [
        'xs_count: xs... has 1 values, not {"min":2}'
    ]


def test_a_replacement_repeats_a_node(rewrite):
    rule = written(
        "(xs...) => (y) { s = Sum(xs...) y = Neg(s) }",
        "(xs...) => (y) { ns... = Neg(xs...) y = Sum(ns...) }",
    )
    source = model("e = Exp(x) s = Sum(x, e, e) y = Neg(s)")
    assert operators(rewrite(source, rule)) == "Exp Neg Neg Neg Sum"


def test_a_search_among_very_many_ways_ends():
    rule = written(
        "(a..., b..., c..., d...) => (y) { y = Sum(a..., b..., c..., d...) }",
        "(a...) => (y) { y = Sum(a...) }",
        where=[{"value": "y", "rank": 3}],
    )
    assert conditions(model(f"y = Sum({', '.join(['x'] * 2000)})"), rule) == ["y_rank"]


def add_and_norm(op, x, skip, scale):
    total = op.Add(x, skip)
    return op.LayerNormalization(total, scale), total


def skip_norm(op, x, skip, scale):
    y, _, _, total = op.SkipLayerNormalization(
        x, skip, scale, epsilon=1e-5, _domain="com.microsoft", _outputs=4
    )
    return y, total


SKIP_NORM = both(
    written(
        "(x, skip, g) => (y, s) { s = Add(x, skip) y = LayerNormalization(s, g) }",
        "(x, skip, g) => (y, s) { y, m, v, s = "
        "com.microsoft.SkipLayerNormalization<epsilon = 1e-5>(x, skip, g) }",
    ),
    Rule(add_and_norm, skip_norm),
)
SCALE = "float[4] g = {1, 2, 3, 4}"


@SKIP_NORM
@pytest.mark.parametrize("outputs", ["y", "y s"])
def test_an_inner_value_is_an_output_too(rewrite, rule, outputs):
    # Its readers come before the norm, and so before the node that will give it.
    body = (
        "e = Exp(x) s = Add(x, e) a = Neg(s) b = Abs(a) n = LayerNormalization(s, g) y = Mul(b, n)"
    )
    graph = rewrite(model(body, outputs, SCALE), rule)
    assert operators(graph) == "Exp SkipLayerNormalization Neg Abs Mul"


@SKIP_NORM
def test_an_early_reader_may_be_a_branch(rewrite, rule):
    branch = "g () => (float[2,4] r{0}) {{ r{0} = Neg(s) }}"
    body = (
        f"s = Add(x, x) a = If<then_branch = {branch.format(1)}, else_branch = {branch.format(2)}>"
        "(c) n = LayerNormalization(s, g) y = Mul(a, n)"
    )
    graph = rewrite(model(body, "y", SCALE + ", bool c = {1}"), rule)
    assert operators(graph) == "SkipLayerNormalization If Mul"


@SKIP_NORM
def test_a_match_cannot_read_what_depends_on_its_outputs(rule):
    body = "s = Add(x, x) g = ReduceMax<axes = [0], keepdims = 0>(s) y = LayerNormalization(s, g)"
    assert remarks(model(body), rule) == [
        "no_cycle: LayerNormalization 'y' reads 'g', which depends on 's'"
    ]


SIBLINGS = written(
    "(x, a, b) => (p, q) { p = MatMul(x, a) q = MatMul(x, b) }",
    "(x, a, b) => (p, q) { w = Concat<axis = 1>(a, b) m = MatMul(x, w) p, q = Split<axis = 1>(m) }",
    where=[{"value": "a", "shape": ["k", "n"]}, {"value": "b", "shape": ["k", "n"]}],
)


@both(
    SIBLINGS,
    Rule(
        lambda op, x, a, b: (op.MatMul(x, a), op.MatMul(x, b)),
        lambda op, x, a, b: op.Split(op.MatMul(x, op.Concat(a, b, axis=1)), axis=1, _outputs=2),
        where=SIBLINGS["where"],
    ),
)
def test_outputs_of_nodes_side_by_side(rewrite, rule):
    body = "p = MatMul(x, w) e = Neg(p) late = Abs(v) q = MatMul(x, late) y = Sub(e, q)"
    assert operators(rewrite(model(body, "y", WEIGHTS), rule)) == "Abs Concat MatMul Split Neg Sub"
    assert remarks(model("y = MatMul(x, w)", "y", WEIGHTS), rule) == []
    for body in ("y = MatMul(x, p)", "n = Neg(p) y = MatMul(x, n)"):
        square = model("p = MatMul(x, x) " + body, inputs="float[4,4] x")
        assert set(conditions(square, rule)) == {"no_cycle"}


@pytest.mark.parametrize("seed", range(20))
def test_siblings_merge_soundly_in_any_graph(rewrite, seed):
    rule = written(
        "(x, a, b) => (p, q) { p = Add(x, a) q = Mul(x, b) }",
        "(x, a, b) => (p, q) { n = Neg(a) p = Sub(x, n) z = Sub(p, p) "
        "m = Mul(x, b) q = Sub(m, z) }",
    )
    random = np.random.default_rng(seed)
    names, body = ["x"], ""
    for i in range(14):
        a, b = random.choice(names[-5:], 2)
        body += f" v{i} = {random.choice([f'Add({a}, {b})', f'Mul({a}, {b})', f'Cos({a})'])}"
        names.append(f"v{i}")
    rewrite(model(body, " ".join(names[1:])), rule)


@both(
    written("(x) => (y) { n = Neg(x) y = Abs(n) }", "(x) => (y) { y = Abs(x) }", shared=["n"]),
    Rule(lambda op, x: op.Abs(op.Neg(x, _outputs="n")), lambda op, x: op.Abs(x), shared=["n"]),
)
def test_a_shared_value_stays_for_its_other_readers(rewrite, rule):
    graph = rewrite(model("n = Neg(x) y = Abs(n)", "y n"), rule)
    assert [(node.op_type, node.input[0]) for node in graph.node] == [("Neg", "x"), ("Abs", "x")]


LAYERS = model(
    '["/encoder/layer.1/Relu"] a = Relu(x) ["/encoder/layer.10/Relu"] b = Relu(a) '
    '["decoder.block[0].act"] c = Relu(b) y = Relu(c)'
)


def relu(op, x):
    return op.Relu(x)


def max_with_zero(op, x):
    return op.Max(x, 0)


@pytest.mark.parametrize(
    ("scope", "left"),
    [
        ("encoder", "Max Max Relu Relu"),
        ("/encoder/layer.1/", "Max Relu Relu Relu"),
        ("enc", "Relu Relu Relu Relu"),
        ("*/layer.1?", "Relu Max Relu Relu"),
        ("decoder.block[0]", "Relu Relu Max Relu"),
        (["encoder", "y", "!encoder/layer.1"], "Relu Max Relu Max"),
        ("!encoder", "Relu Relu Max Max"),
    ],
)
def test_scopes(rewrite, scope, left):
    in_json = written(
        "(x) => (y) { y = Relu(x) }",
        "(x) => (y) { z = Constant<value_float = 0.0>() y = Max(x, z) }",
        scope=scope,
    )
    for rule in (in_json, Rule(relu, max_with_zero, scope=scope)):
        assert operators(rewrite(LAYERS, rule)) == left
        assert conditions(LAYERS, rule).count("scope") == left.count("Relu")


@both(
    written('(x) => (y) { r = Relu(x) ["*.10/*"] y = Relu(r) }', "(r) => (r) {}"),
    Rule(lambda op, x: op.Relu(op.Relu(x, _outputs="r"), _name="*.10/*"), lambda op, r: r),
)
def test_a_node_name_must_match(rewrite, rule):
    assert len(rewrite(LAYERS, rule).node) == 3
    assert "node_names: Relu 'y' is not named '*.10/*'" in remarks(LAYERS, rule)


@both(
    written(
        '(x) => (y) { n = Neg(x) t = Chain<ops = ["Transpose", "Mul", "Div"], max = 3>(n) '
        "y = Neg(t) }",
        '(x) => (y) { y = Chain<of = "t">(x) }',
    ),
    Rule(
        lambda op, x: op.Neg(
            op.Chain(op.Neg(x), ops=["Transpose", "Mul", "Div"], max=3, _outputs="t")
        ),
        lambda op, x: op.Chain(x, of="t"),
    ),
)
def test_chains(rewrite, rule):
    def around(*steps, outputs="y"):
        body = " ".join(f"v{i + 1} = {step.format(f'v{i}')}" for i, step in enumerate(steps))
        return model(f"v0 = Neg(x) {body} y = Neg(v{len(steps)})", outputs, "float c = {3}")

    turn = "Transpose({})"
    assert operators(rewrite(around(), rule)) == "Identity"
    assert operators(rewrite(around(turn, "Mul(c, {})", turn), rule)) == "Transpose Mul Transpose"
    assert remarks(around(turn, turn, turn, turn), rule) == []
    assert remarks(around(turn, "Exp({})", turn), rule) == [
        "t_steps: step 2 of 3, Exp 'v2', is not one of Transpose, Mul, Div"
    ]
    assert remarks(around("Div(c, {})"), rule) == [
        "t_steps: step 1 of 1, Div 'v1', takes it as operand 1"
    ]
    assert conditions(around(turn, turn, outputs="y v1"), rule) == ["no_outside_use"]


@pytest.mark.parametrize(
    ("shape", "test", "holds"),
    [
        ("N,8", {"shape": ["?", 8]}, True),
        ("N,8", {"shape": [8]}, False),
        ("N,8", {"shape": ["...", {"multiple_of": 4, "max": 8}]}, True),
        ("N,6", {"shape": ["...", {"multiple_of": 4}]}, False),
        ("N,8", {"shape": [{"max": 100}, "..."]}, False),
        ("N,8", {"shape": ["n", "m"]}, True),
        ("N,8", {"shape": ["n", "n"]}, False),
        ("8,8", {"shape": ["n", "...", "n"]}, True),
        ("N,8", {"elements": {"multiple_of": 8}}, True),
        ("N,8", {"elements": {"min": 1}}, False),
        ("N,8", {"same_type": "y"}, True),
        ("N,8", {"attribute": "a", "equals": -1}, False),
        ("N,8", {"attribute": "a", "equals": -1, "axis_of": "x"}, True),
        ("N,8", {"attribute": "a", "equals": -2, "axis_of": "x"}, False),
        ("N,8", {"attribute": "a", "within": {"min": 1}}, True),
        ("N,8", {"attribute": "a", "within": {"above": 1}}, False),
    ],
)
def test_conditions_on_sizes_and_attributes(shape, test, holds):
    where = [test if "attribute" in test else {"value": "x", **test}]
    rule = written("(x) => (y) { y = Softmax<axis: int = @a>(x) }", "(x) => (x) {}", where=where)
    source = model("y = Softmax<axis = 1>(x)", inputs=f"float[{shape}] x")
    assert (conditions(source, rule) == ["fired"]) == holds


def test_python_numbers_match_by_value_and_take_their_neighbours_type(ort):
    rule = Rule(
        lambda op, x: op.Div(x, 4),
        lambda op, x: op.Unsqueeze(op.Squeeze(op.Mul(x, 0.25), [0]), [0]),
    )
    source = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 11]> g (double[1,4] x) => (double[1,4] y) '
        "<double four = {4}, double five = {5}> { d = Div(x, four) y = Div(d, five) }"
    )
    result = tenon.rewrite(source, [rule])
    assert operators(result.graph) == "Mul Squeeze Unsqueeze Div"
    x = X[:1].astype(np.float64)
    np.testing.assert_allclose(ort(result, {"x": x})["y"], x / 20)


def test_python_operands_that_are_left_out_and_tensor_attributes(rewrite):
    def pattern(op, x, low=None):
        return op.Clip(x, low)

    def replacement(op, x, low):
        floor = np.float32([-np.inf]) if low is None else low.constant.reshape(1)
        return op.Max(x, op.ConstantOfShape(op.Shape(x), value=floor))

    source = model("a = Clip(x) y = Clip(a, c)", "y", "float c = {0.5}")
    assert operators(rewrite(source, Rule(pattern, replacement))).count("Max") == 2


def test_a_python_rule_makes_an_operator_of_any_domain():
    rule = Rule(relu, lambda op, x: op.Act(x, kind='a"b', _domain="acme"), opsets={"acme": 2})
    result = tenon.rewrite(model("y = Relu(x)"), [rule])
    (node,) = result.graph.node
    assert (node.domain, node.op_type, node.attribute[0].s) == ("acme", "Act", b'a"b')
    assert {o.domain: o.version for o in result.opset_import}["acme"] == 2


def test_python_conditions_go_by_their_names():
    def is_float(x):
        return x.dtype == "float32"

    def is_square(x):
        return x.shape[0] == x.shape[1]

    assert remarks(model("y = Relu(x)"), Rule(relu, max_with_zero, [is_float, is_square])) == [
        "is_square: it is false where x is graph input 'x': float32[2, 4]"
    ]


def test_faults_in_python_rules():
    def apply(*functions):
        tenon.rewrite(model("n = Neg(x) y = Relu(n)"), [Rule(*functions)])

    with pytest.raises(tenon.NotFound, match="takes 'z', which the pattern does not bind"):
        Rule(relu, lambda op, z: z)
    with pytest.raises(tenon.InvalidArgument, match="must use 'z' in one way"):
        Rule(lambda op, x, z: op.Relu(x), max_with_zero)
    with pytest.raises(tenon.InvalidArgument, match="_outputs=2"):
        Rule(lambda op, x: op.Sum(*op.Split(x)), max_with_zero)
    with pytest.raises(tenon.NotFound, match="Did you mean 'Relu'"):
        apply(lambda op, x: op.Reloo(x), max_with_zero)
    with pytest.raises(tenon.NotFound, match="rule 'relu' at Relu 'y'"):
        apply(relu, lambda op, x: op.Maxx(x))
    with pytest.raises(tenon.InvalidArgument, match="not None"):
        apply(relu, lambda op, x: None)
    with pytest.raises(tenon.InvalidArgument, match="cannot read graph input 'x'"):
        apply(relu, lambda op, x: x.producer.inputs[0])
    with pytest.raises(ZeroDivisionError):
        apply(relu, max_with_zero, lambda: 1 / 0)
    kept = []
    apply(relu, max_with_zero, lambda x: kept.append(x))
    with pytest.raises(tenon.PreconditionNotMet):
        repr(kept[0])


def test_a_python_condition_sees_results_that_the_pattern_does_not_read(rewrite):
    def first_half(op, x):
        return op.Split(x, axis=1, _outputs=["a", "b"])[0]

    rule = Rule(first_half, lambda op, x: op.Slice(x, [0], [2], [1]), lambda b: b.shape == [2, 2])
    assert operators(rewrite(model("y, z = Split<axis = 1>(x)"), rule)) == "Slice"


def test_a_python_rule_that_no_list_names_gets_a_warning(caplog):
    rule = Rule(relu, max_with_zero)
    tenon.rewrite(LAYERS, [rule])
    assert caplog.text == ""
    tenon.optimize(LAYERS, rules=[rule])
    assert "'relu' never runs" in caplog.text
