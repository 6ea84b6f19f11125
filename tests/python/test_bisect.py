"""`tenon bisect`, and the small case that it writes."""

import math
import shlex

import numpy as np
import onnx
import pytest

from tests.python.small_models import normal, parse, save, save_rule

NAME = '../"层\\ 7'
WRONG = ("--pipeline", "wrong.json")


@pytest.fixture(autouse=True)
def files(tmp_path):
    """Forty Relus, of which only the one called NAME sees a negative number."""
    body = " ".join(
        f"i{i} = Identity(v{i}) s{i} = {'Neg' if i == 27 else 'Sigmoid'}(i{i}) "
        + (f"r = Relu(s{i}) v28 = Sub(v27, r)" if i == 27 else f"v{i + 1} = Relu(s{i})")
        for i in range(40)
    )
    outputs = "float[N,8] v40, float[N,8] v28"
    model = parse(f"g (float[N,8] v0) => ({outputs}) {{ {body} }}")
    next(node for node in model.graph.node if node.output == ["r"]).name = NAME
    onnx.save(model, tmp_path / "m.onnx")
    save_rule(tmp_path / "wrong.json", "y = Relu(x)", "y = Abs(x)")


def test_it_names_the_pass_and_the_node_in_few_runs(tenon):
    found = tenon.json("bisect", "m.onnx", *WRONG, status=3)
    assert (found["pass"], found["node"]) == ("my_pass", NAME)
    assert 0.5 < found["max_error"] < 1  # The size of a sigmoid of a positive number.
    assert found["rewrites"] >= 80
    assert found["runs"] <= 2 + math.ceil(math.log2(found["rewrites"]))


def test_the_reproducer_is_small_and_stands_alone(tenon, tmp_path, ort):
    said = tenon("bisect", "m.onnx", *WRONG, "-o", "my case", status=3).stdout
    (tmp_path / "m.onnx").unlink()
    (tmp_path / "wrong.json").unlink()
    small, inputs = tmp_path / "my case/repro.onnx", np.load(tmp_path / "my case/repro.npz")
    onnx.checker.check_model(small, full_check=True)
    assert [node.op_type for node in onnx.load(small).graph.node] == ["Relu"]
    tenon("opt", small, "--pipeline", "my case/repro.json", "-o", "bad.onnx")
    assert np.abs(ort(tmp_path / "bad.onnx", inputs)["r"] - ort(small, inputs)["r"]).min() > 0.5
    assert tenon.json(*shlex.split(said.splitlines()[-1])[1:], status=3)["node"] == NAME


def test_a_small_error_is_followed_to_where_it_shows(tenon, tmp_path):
    body = "a = Sigmoid(x) r = Relu(a) d = Sub(r, a) y = Mul(d, big)"
    save(tmp_path / "m.onnx", f"g (float[8] x) => (float[8] y) {{ {body} }}", big=np.float32(1e4))
    save_rule(
        tmp_path / "wrong.json", "y = Relu(x)", "k = Constant<value=float {1e-5}>() y = Add(x, k)"
    )
    found = tenon.json("bisect", "m.onnx", *WRONG, "--atol", "1e-4", status=3)
    assert found["reproducer"]["nodes"] == 4


def test_a_rewrite_in_a_branch(tenon, tmp_path):
    branches = (
        "then_branch = t () => (float[8] p) { p = Neg(a) }, "
        "else_branch = e () => (float[8] q) { q = Relu(a) }"
    )
    body = f"s = Sin(x) a = Tanh(s) b = If<{branches}>(c) y = Exp(b)"
    save(tmp_path / "m.onnx", f"g (float[8] x, bool c) => (float[8] y) {{ {body} }}")
    found = tenon.json("bisect", "m.onnx", *WRONG, status=3)
    assert (found["node"], found["reproducer"]["nodes"]) == ("q", 3)


@pytest.mark.parametrize(
    "replacement",
    [
        "y = my.Unknown(x)",
        "n = Shape(x) i = Cast<to=7>(x) g = Gather(n, i) f = Cast<to=1>(g) y = Add(x, f)",
    ],
)
def test_a_rewrite_after_which_nothing_runs(tenon, tmp_path, replacement):
    body = "i = Identity(x) e = Exp(i) y = Sqrt(e)"
    save(tmp_path / "m.onnx", f"g (float[64] x) => (float[64] y) {{ {body} }}")
    save_rule(tmp_path / "wrong.json", "y = Sqrt(x)", replacement)
    np.savez(tmp_path / "x.npz", x=normal(64) + 3)
    found = tenon.json("bisect", "m.onnx", *WRONG, "--data", "x.npz", status=3)
    assert (found["pass"], found["node"]) == ("my_pass", "y")


def test_a_right_pipeline_blames_nothing(tenon, tmp_path):
    assert tenon.json("bisect", "m.onnx")["pass"] is None
    assert not (tmp_path / "tenon-bisect").exists()


@pytest.mark.parametrize(
    "check", ["! grep -q Softsign", "if grep -q Softsign '{}'; then false; fi"]
)
def test_a_command_judges_even_what_tenon_cannot_run(tenon, tmp_path, check):
    body = "a = my.Op(x) i = Identity(x) t = Tanh(i) y = Add(a, t)"
    save(tmp_path / "m.onnx", f"g (float[8] x) => (float[8] y) {{ {body} }}")
    save_rule(tmp_path / "wrong.json", "y = Tanh(x)", "y = Softsign(x)")
    found = tenon.json("bisect", "m.onnx", *WRONG, "--check", check, status=3)
    assert (found["pass"], found["node"], found["reproducer"]["nodes"]) == ("my_pass", "t", 1)
    tenon("bisect", "m.onnx", "--check", check)


def test_a_command_that_rejects_everything_is_an_error(tenon):
    said = tenon("bisect", "m.onnx", "--check", "echo no licence; false", status=1).stderr
    assert "no rewrite at all" in said and "no licence" in said
