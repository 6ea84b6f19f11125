"""What onnxruntime loads and runs, tenon reads, even where the standard forbids it.

Every expected value is onnxruntime's, with optimisations off.
"""

import itertools

import numpy as np
import onnx
import onnx.parser
import pytest
import tenon as library


def parse(text, opset=17):
    imports = f'["": {opset}, "local": 1, "com.microsoft": 1]'
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: {imports}> g {text}")


def draw(**shapes):
    random = np.random.default_rng(0)
    return {name: random.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}


def assert_same(results, expected):
    assert list(results) == list(expected)
    for name, value in expected.items():
        assert results[name].shape == value.shape, name
        np.testing.assert_allclose(results[name], value, 1e-3, 1e-4, err_msg=name)


def assert_runs_and_optimizes(model, ort, *feeds):
    predictor, written = library.create_predictor(model, threads=1), library.optimize(model)
    for feed in feeds:
        expected = ort(model, feed)
        assert_same(predictor.run(feed), expected)
        assert_same(ort(written, feed), expected)


# An input without a shape keeps onnxruntime's inference, which is stricter than its kernels, away.
FORMS = {
    "STFT of rows": (
        "(float[n,t] x, float[8] w) => (y) <int64 h = {3}> { y = STFT(x, h, w) }",
        draw(x=(2, 20), w=8),
    ),
    "STFT of rows of two samples": (
        '(float[n,2] x) => (y) <int64 h = {1}, int64 k = {2}> { y = STFT(x, h, "", k) }',
        draw(x=(3, 2)),
    ),
    "Gemm of a vector": (
        """(float[n,3] x) => (y) <float[2,3] w = {1, 2, 3, 4, 5, 6}, float[2] b = {7, 8}> {
           v = Squeeze(x) p = Gemm<transB = 1>(v, w, b) y = Relu(p) }""",
        draw(x=(1, 3)),
    ),
    "Gemm of a transposed vector": (
        "(float[] x, float[1,2] w) => (y) { y = Gemm<transA = 1>(x, w) }",
        draw(x=3, w=(1, 2)),
    ),
    "PRelu that enlarges": (
        "(float[3,1] x, float[2,1,4] slope) => (y) { y = PRelu(x, slope) }",
        draw(x=(3, 1), slope=(2, 1, 4)),
    ),
    "Conv with spare values": (
        """(float[] x, float[2,1,2] w) => (y) {
           y = Conv<strides = [2, 3], dilations = [1, 2], pads = [1, 0, 3, 3]>(x, w) }""",
        draw(x=(1, 1, 7), w=(2, 1, 2)),
    ),
    "Pad by a matrix": (
        "(float[] x) => (y) <int64[1,4] p = {1, 0, 0, 2}> { y = Pad(x, p) }",
        draw(x=(2, 3)),
    ),
    "Pad by a computed matrix": (
        "(float[] x, int64[1,k] p) => (y) { y = Pad(x, p) }",
        {**draw(x=3), "p": np.array([[2, 1]])},
    ),
    "Resize by a matrix": (
        '(float[] x) => (y) <float[1,4] s = {1, 1, 2, 2}> { y = Resize(x, "", s) }',
        draw(x=(1, 1, 2, 2)),
    ),
    "flags that are neither 0 nor 1": (
        """(float[1,1,5] x) => (a, b, c, d) <int64[1] k = {2}> {
           a = ReduceMax<keepdims = 2, axes = [2]>(x)
           b = MaxPool<kernel_shape = [2], strides = [2], ceil_mode = -1>(x)
           c, d = TopK<largest = 2>(x, k) }""",
        draw(x=(1, 1, 5)),
    ),
    "a flag that is on unless it is 0": (
        "(float[4] x) => (y) { n = Size(x) w = HannWindow<periodic = 2>(n) y = Mul(x, w) }",
        draw(x=4),
    ),
    "an unknown reduction": (
        """(float[3] x, float[1] u) => (y) <int64[1] i = {1}> {
           y = ScatterElements<reduction = "ADD">(x, i, u) }""",
        draw(x=3, u=1),
    ),
    "a sequence with an empty tensor": (
        """(float[] e, float[] x) => (y) {
           s = SequenceConstruct(e, x) y = ConcatFromSequence<axis = 0>(s) }""",
        draw(e=(0, 0), x=(2, 3)),
    ),
    "the last of two initializers": (
        "(float[1] x) => (y) <float[1] w = {2}, float[1] w = {3}> { y = Mul(x, w) }",
        draw(x=1),
    ),
    "a Constant that repeats an initializer": (
        """(float[1] x) => (y) <float[1] w = {2}> {
           w = Constant<value = float[1] {3}>() y = Mul(x, w) }""",
        draw(x=1),
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_forms_beyond_the_standard(name, ort):
    text, feed = FORMS[name]
    assert_runs_and_optimizes(parse(text), ort, feed)


@pytest.mark.parametrize(
    ("op", "opset"),
    [
        ("MaxPool<", 12),
        ("LpPool<", 18),
        ("AveragePool<", 11),
        ("AveragePool<count_include_pad = 1,", 11),
        ("AveragePool<count_include_pad = 1,", 19),
    ],
)
def test_windows_larger_than_the_input(op, opset, ort):
    for kernel, stride, pad in itertools.product([2, 3, 5], [1, 2, 3], [0, 1]):
        window = f"kernel_shape = [{kernel}], strides = [{stride}], pads = [{pad}, 0]"
        text = f"(float[1,2,w] x) => (y, s) {{ y = {op} {window}>(x) s = Shape(y) }}"
        widths = [w for w in range(1, 7) if w + pad - kernel > -2 * stride]
        assert_runs_and_optimizes(parse(text, opset), ort, *(draw(x=(1, 2, w)) for w in widths))


def test_a_pad_stays_before_an_average_that_may_overhang(ort):
    model = parse("""(float[1,1,w] x) => (y) <int64[6] pads = {0, 0, 1, 0, 0, 0}> {
        p = Pad(x, pads) y = AveragePool<kernel_shape = [3], strides = [3]>(p) }""")
    assert_runs_and_optimizes(model, ort, draw(x=(1, 1, 1)), draw(x=(1, 1, 5)))


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("operands", ["e, x", "x, e", "e, x, e, x"])
def test_concat_ignores_the_sizes_of_an_empty_operand(axis, operands, ort):
    model = parse(f"""(float[a,b] e, float[c,d] x) => (y, s) {{
        j = Concat<axis = {axis}>({operands}) y = Relu(j) s = Shape(j) }}""")
    empties = [(0, 0), (0, 7) if axis == 0 else (7, 0)]
    feeds = [draw(e=e, x=x) for e in empties for x in [(2, 3), (40, 50), (0, 0)]]
    assert_runs_and_optimizes(model, ort, *feeds, draw(e=(2, 3), x=(2, 3)))


def test_value_info_is_a_hint(ort):
    model = parse("""(float[n,6] x) => (float[9] s) <float[1,5] c> {
        c = com.microsoft.Gelu(x) t = Shape(c) s = Cast<to = 1>(t) }""")
    feed = draw(x=(2, 6))
    np.testing.assert_array_equal(ort(library.optimize(model), feed)["s"], [2, 6])


def test_a_cut_takes_the_declared_shape_of_an_opaque_result(tenon):
    model = parse("""(float[n,6] x) => (y) <float[n,6] c> {
        c = local.Unknown(x) y = Neg(c) }""")
    onnx.save(model, tenon.folder / "m.onnx")
    tenon("opt", "m.onnx", "-o", "out.onnx", "--inputs", "c")
    (cut,) = onnx.load(tenon.folder / "out.onnx").graph.input
    assert cut.type == model.graph.value_info[0].type


# onnxruntime runs this with any `p`, and tenon's rule wants a positive one.
REJECTED = "LpPool<kernel_shape = [2], p = -1>"
FUNCTION = '<domain: "local", opset_import: ["": 17]> F (a) => (b)'
PLACES = {
    "graph": f"{{ i = Identity(x) y = {REJECTED}(i) }}",
    "function": f"{{ i = Identity(x) y = local.F(i) }} {FUNCTION} {{ b = {REJECTED}(a) }}",
    "branch": f"""{{ i = Identity(x) y = If(c) <
        then_branch = t () => (float[1,1,3] a) {{ a = {REJECTED}(i) }},
        else_branch = e () => (float[1,1,3] b) {{ b = MaxPool<kernel_shape = [2]>(i) }}> }}""",
}


def all_nodes(nodes):
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g.node)


@pytest.mark.parametrize("place", PLACES)
def test_a_rejected_node_passes_through(place, tenon, ort):
    model = parse(f"(float[1,1,4] x, bool c) => (float[1,1,3] y) {PLACES[place]}")
    feed = {**draw(x=(1, 1, 4)), "c": np.array(True)}
    onnx.save(model, tenon.folder / "m.onnx")
    np.savez(tenon.folder / "in.npz", **feed)

    assert "'p' must be" in tenon("opt", "m.onnx", "-o", "out.onnx").stderr
    written = onnx.load(tenon.folder / "out.onnx")
    assert_same(ort(written, feed), ort(model, feed))
    nodes = [*all_nodes(written.graph.node), *(n for f in written.functions for n in f.node)]
    assert "Identity" not in [node.op_type for node in nodes]
    (kept,) = [node for node in nodes if node.op_type == "LpPool"]
    assert {a.name: a.i or list(a.ints) for a in kept.attribute} == {"kernel_shape": [2], "p": -1}

    refusal = tenon("run", "m.onnx", "--data", "in.npz", status=1).stderr
    assert "(InvalidArgument)" in refusal
    assert "'p' must be" in refusal


def choice(result, then, otherwise):
    return f"""{result} = If(c) <then_branch = t () => (float[?,?] {result}t) {{ {then} }},
        else_branch = e () => (float[?,?] {result}e) {{ {otherwise} }}>"""


RESHAPE = "q = Sqrt(s) u = Mul(q, q) v = Round(u) k = Cast<to = 7>(v) r = Reshape(x, k)"
NESTED = choice("n", "nt = MatMul(r, r)", "ne = Add(r, x)")


@pytest.mark.parametrize(
    ("nodes", "taken"),
    [
        (choice("y", f"{RESHAPE} yt = Add(r, x)", "ye = Relu(x)"), False),
        (RESHAPE + " " + choice("y", "yt = Relu(r)", "ye = MatMul(r, r)"), True),
        (RESHAPE + " " + choice("y", f"{NESTED} yt = Neg(n)", "ye = Relu(r)"), False),
    ],
)
def test_a_branch_that_folding_shows_to_fail_is_dropped(nodes, taken, ort):
    model = parse(f"(float[2,3] x, bool c) => (float[?,?] y) <float[2] s = {{3, 2}}> {{ {nodes} }}")
    assert_runs_and_optimizes(model, ort, {**draw(x=(2, 3)), "c": np.array(taken)})


def test_a_failing_node_that_no_result_needs_rules_no_branch_out():
    nodes = choice("y", "bad = Add(r, x) idle = Neg(bad) yt = Neg(x)", "ye = Relu(x)")
    model = parse(f"""(float[2,3] x, bool c) => (float[?,?] y) <float[2] s = {{3, 2}}> {{
        {RESHAPE} {nodes} }}""")
    feed = {**draw(x=(2, 3)), "c": np.array(True)}
    assert_same(library.create_predictor(model, threads=1).run(feed), {"y": -feed["x"]})


def test_a_rejected_node_of_an_opset_older_than_its_operator_passes_through():
    model = parse(
        "(float16[2,3] x, float[3] g) => (float[2,3] y) { y = LayerNormalization(x, g) }", 12
    )
    (kept,) = library.optimize(model).graph.node
    assert (kept.op_type, kept.input, kept.output) == ("LayerNormalization", ["x", "g"], ["y"])


@pytest.mark.parametrize(
    "node",
    ["GatherND<batch_dims = -6>(x, i)", "Attention<q_num_heads = 1, kv_num_heads = 0>(x, x, x)"],
)
def test_a_node_that_would_crash_the_standards_inference_passes_through(node):
    model = parse(f"(float[2,2,2] x, int64[2,1] i) => (float[2] y) {{ y = {node} }}", 23)
    (kept,) = library.optimize(model).graph.node
    assert node.startswith(kept.op_type)


def test_a_mismatch_that_only_a_run_would_find_passes_through():
    model = parse("""(float[2,3] x, float[4] z) => (float[2,3] y) {
        s = Shape(x) r = Reshape(x, s) y = Add(r, z) }""")
    assert library.optimize(model).graph.node[-1].op_type == "Add"


@pytest.mark.parametrize("in_function", [False, True])
@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ("MatMul(a, a)", "the inner sizes"),
        ("Relu(a, a)", "it has 2 operands"),
        ("Relu<alpha = 1.0>(a)", "no attribute 'alpha'"),
        ("Concat(a, a)", "axis"),
        ("Not(a)", "must be a tensor of"),
        ("Add(a, missing)", "nothing defines"),
    ],
)
def test_what_no_runtime_loads_is_refused(node, cause, in_function, ort):
    body = f"{{ b = {node} }}"
    call = f"{{ b = local.F(a) }} {FUNCTION}" if in_function else ""
    model = parse(f"(float[2,3] a) => (b) {call} {body}")
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        ort(model, draw(a=(2, 3)))
    with pytest.raises(library.InvalidArgument, match=cause):
        library.optimize(model)


def test_the_last_pads_of_a_repeated_axis_count(ort):
    body = '<int64[4] pads = {1, 2, 3, 0}> { y = Pad(x, pads, "", axes) }'
    model = parse(f"(float[2,3] x, int64[2] axes) => (y) {body}", opset=18)
    assert_runs_and_optimizes(model, ort, {**draw(x=(2, 3)), "axes": np.int64([1, -1])})


def test_a_negative_number_is_the_least_power_of_two(ort):
    model = parse("(float[8] x) => (y) { e = Cast<to = 24>(x) y = Cast<to = 1>(e) }", opset=24)
    assert_runs_and_optimizes(model, ort, draw(x=8))
