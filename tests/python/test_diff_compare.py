"""`tenon diff` and `tenon compare`."""

import numpy as np
import onnx
import pytest

from tests.python.small_models import normal, parse, save

HEAD = "g (float[N,4] x) => (float[N,4] y)"
BODY = "m = MatMul(x, w) a = LeakyRelu<alpha=0.5>(m) b = Tanh(x) y = Sub(a, b)"
W = normal(4, 4)


def changed(lines):
    return [line for line in lines if line[0] in "+-"]


@pytest.fixture
def diff(tenon, tmp_path):
    def run(graph, status=3, original=f"{HEAD} {{ {BODY} }}", **weights):
        save(tmp_path / "a.onnx", original, w=W)
        save(tmp_path / "b.onnx", graph, **(weights or {"w": W}))
        return tenon.json("diff", "a.onnx", "b.onnx", status=status)

    return run


def test_names_and_order_do_not_count(diff):
    body = "a = Tanh(x) b = MatMul(x, k) m = LeakyRelu<alpha=0.5>(b) y = Sub(m, a)"
    assert diff(f"{HEAD} {{ {body} }}", status=0, k=W)["same"]


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [
        ("alpha=0.5", "alpha=0.5000001", "+ a = LeakyRelu<alpha=0.5000001>(m)"),
        ("Sub(a, b)", "Sub(b, a)", "+ y = Sub(b, a)"),
        ("Tanh(x)", "Tanh(m)", "+ b = Tanh(m)"),
        ("y = Sub", "dead = Neg(x) y = Sub", "+ dead = Neg(x)"),
    ],
)
def test_a_change_of_structure(diff, old, new, shown):
    result = diff(f"{HEAD} {{ {BODY.replace(old, new)} }}")
    assert shown in result["structure"]
    assert not result["interface"] and not result["weights"]


def test_one_bit_of_a_weight(diff):
    other = W.copy()
    other[2, 1] = np.nextafter(other[2, 1], 9)
    result = diff(f"{HEAD} {{ {BODY} }}", w=other)
    assert not result["structure"]
    assert "1 of 16 elements differ; at [2, 1]" in result["weights"][0]


def test_the_interface(diff):
    result = diff(f"g (float[2,4] x) => (float[N,4] y) {{ {BODY} }}")
    assert changed(result["interface"])[0] == "- input x: float32[N, 4]"
    assert not result["structure"]


def test_nested_graphs_and_function_bodies(diff):
    def branching(op, name):
        then = f"t () => (float[N,4] {name}) {{ {name} = {op}(x) }}"
        other = "e () => (float[N,4] q) { q = Neg(x) }"
        body = f"y = If<then_branch={then}, else_branch={other}>(c)"
        return f"g (float[N,4] x, bool c) => (float[N,4] y) {{ {body} }}"

    def calling(op, name):
        function = f"F (i) => (o) {{ {name} = {op}(i) o = Neg({name}) }}"
        return f'{HEAD} {{ y = my.F(x) }} <domain: "my", opset_import: ["": 17]> {function}'

    for make in (branching, calling):
        diff(make("Sin", "p2"), status=0, original=make("Sin", "p"))
        assert diff(make("Cos", "p"), original=make("Sin", "p"))["structure"]


def test_one_node_among_thousands_alike_makes_a_short_diff(diff):
    def chain(prefix, odd_one):
        ops = ["Exp" if i == odd_one else "Relu" for i in range(3000)]
        body = " ".join(f"{prefix}{i + 1} = {op}({prefix}{i})" for i, op in enumerate(ops))
        return f"{HEAD} {{ {prefix}0 = Neg(x) {body} y = Neg({prefix}3000) }}"

    result = diff(chain("b", 1234), original=chain("a", None))
    assert len(changed(result["structure"])) == 4
    assert {"op": "Exp", "a": 0, "b": 1} in result["operators"]


def layers(kind, scale=300):
    """Grows by `scale` twice, which overflows float16, and hides it behind a Tanh."""
    body = "a = Abs(x) b = Mul(a, k) c = Mul(b, k) d = Neg(c) y = Tanh(d)"
    dtype = {"float": np.float32, "float16": np.float16}[kind]
    model = parse(f"g ({kind}[64] x) => ({kind}[64] y) {{ {body} }}", k=dtype(scale))
    model.graph.node[2].name = '层 "2"'
    return model


def test_compare_names_the_first_tensor_to_overflow(tenon, tmp_path):
    onnx.save(layers("float"), tmp_path / "full.onnx")
    onnx.save(layers("float16"), tmp_path / "half.onnx")
    x = normal(64)
    np.savez(tmp_path / "x.npz", x=x)
    result = tenon.json("compare", "full.onnx", "half.onnx", "--data", "x.npz", status=3)
    assert result["first_overflow"] == {"name": "c", "node": '层 "2"', "model": "B"}
    assert [row["name"] for row in result["tensors"]] == list("abcdy")
    b, c = result["tensors"][1:3]
    half = np.abs(x).astype(np.float16) * np.float16(300)
    assert b["b"]["max"] == half.max()
    assert b["max_error"] == pytest.approx(np.abs(half - np.abs(x) * np.float32(300)).max())
    assert c["b"]["inf"] == (half.astype(np.float64) * 300 >= 65520).sum()

    said = tenon("compare", "half.onnx", "full.onnx", status=3).stdout
    assert "First Inf or NaN, in A: 'c'" in said


def test_compare_finds_where_a_difference_starts(tenon, tmp_path):
    onnx.save(layers("float", 1), tmp_path / "a.onnx")
    onnx.save(layers("float", 1.1), tmp_path / "b.onnx")
    onnx.save(layers("float16", 1), tmp_path / "half.onnx")
    result = tenon.json("compare", "a.onnx", "b.onnx", status=3)
    assert (result["first_difference"]["name"], result["first_overflow"]) == ("b", None)
    assert tenon.json("compare", "a.onnx", "half.onnx")["outputs_agree"]


def test_a_mask_of_infinities_is_no_overflow(tenon, tmp_path):
    graph = f"{HEAD} {{ s = Add(x, mask) t = Identity(s) y = Softmax(t) }}"
    save(tmp_path / "a.onnx", graph, mask=np.float32([0, 0, -np.inf, 0]))
    tenon("opt", "a.onnx", "-o", "b.onnx")
    assert tenon.json("compare", "a.onnx", "b.onnx")["first_overflow"] is None
