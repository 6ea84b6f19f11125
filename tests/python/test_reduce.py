"""`tenon reduce`, against shell commands that look for operators in the file."""

import sys

import numpy as np
import onnx
import pytest
import tenon as module

from tests.python.small_models import normal, save

# Fails if a node of the first operator feeds one of the second, in the model as tenon prints it.
FEEDS = r"""
/^ *[^ :]+: .* = %s[<(]/ { made[substr($1, 1, length($1) - 1)] = 1 }
/ = %s[<(]/ { for (name in made) if ($0 ~ "[( ]" name "[,)]") found = name }
END { if (found) { print "error at line " NR ": cannot fuse '" found "'"; exit 4 } }
"""


@pytest.fixture
def feeds(tenon, tmp_path):
    def command(first, second):
        (tmp_path / "feeds.awk").write_text(FEEDS % (first, second))
        return f"{tenon.binary} print {{}} | awk -f feeds.awk"

    return command


def has(*words):
    return " && ".join(f"grep -q {word} {{}}" for word in words) + " && exit 5; exit 0"


@pytest.fixture
def reduce(tenon, tmp_path):
    def run(check, *flags, status=0):
        said = tenon.json(
            "reduce", "m.onnx", "--check", check, "-o", "r.onnx", *flags, status=status
        )
        onnx.checker.check_model(tmp_path / "r.onnx", full_check=True)
        return said, onnx.load(tmp_path / "r.onnx").graph

    return run


def operators(graph):
    return [node.op_type for node in graph.node]


def chain(ops):
    """The body that applies each of `ops` in turn to v0; "{}" stands for the operand."""
    calls = [op if "{}" in op else op + "({})" for op in ops]
    body = " ".join(f"v{i + 1} = " + call.replace("{}", f"v{i}") for i, call in enumerate(calls))
    return f"{body} y = Identity(v{len(ops)})"


def test_a_function_in_python_keeps_its_own_exception(tmp_path):
    ops = ["Relu", "Softsign", "Neg", "Abs", "Sigmoid"]
    model = save(tmp_path / "m.onnx", f"g (float[2] v0) => (float[2] y) {{ {chain(ops)} }}")

    def check(path):
        found = operators(onnx.load(path).graph)
        assert np.load(f"{path}.npz").files
        if "Abs" in found:
            raise KeyError("no kernel")
        if "Relu" in found:
            raise ValueError("another fault")

    said = module.reduce(model, check, tmp_path / "r.onnx", data={"v0": normal(2)})
    assert operators(onnx.load(tmp_path / "r.onnx").graph) == ["Abs"]
    assert "KeyError" in said.failure and said.nodes_before == 6
    assert module.reduce(model, has("Neg"), tmp_path / "r.onnx").operators == {"Neg": 1}
    with pytest.raises(module.PreconditionNotMet, match="does not fail"):
        module.reduce(model, print, tmp_path / "r.onnx")
    with pytest.raises(module.InvalidArgument, match="timeout"):
        module.reduce(model, check, tmp_path / "r.onnx", timeout=1)


@pytest.mark.parametrize("place", [0, 487])
def test_two_neighbours_among_a_thousand_nodes(reduce, feeds, tmp_path, place):
    ops = ["MatMul({}, w)", "Relu", "Add({}, v0)"] * 333
    ops[place : place + 2] = ["MatMul({}, w)", "Softsign"]
    graph = f"g (float[N,256] v0) => (float[N,256] y) {{ {chain(ops)} }}"
    assert len(save(tmp_path / "m.onnx", graph, w=normal(256, 256)).graph.node) == 1000
    said, small = reduce(
        feeds("MatMul", "Softsign") + " || { echo >> runs; exit 4; }; echo >> runs"
    )
    assert operators(small) == ["MatMul", "Softsign"]
    assert said["bytes"] == (tmp_path / "r.onnx").stat().st_size < 1000
    assert said["runs"] == len((tmp_path / "runs").read_text()) < 100


def test_nodes_between_are_bypassed(tenon, reduce, tmp_path):
    graph = chain(["Softsign", *["Relu", "Neg"] * 50, "Softplus"])
    save(tmp_path / "m.onnx", f"g (float[4] v0) => (float[4] y) {{ {graph} }}")
    one_input = f"test $({tenon.binary} print {{}} | grep -c '^  input') = 1"
    said, small = reduce(f"{one_input} && {has('Softsign', 'Softplus')}")
    assert operators(small) == ["Softsign", "Softplus"]
    assert small.node[1].input == small.node[0].output
    assert said["runs"] < 60  # One by one, it would take over 100.


@pytest.mark.parametrize(
    ("flags", "left"), [((), "Softsign Softplus"), (("--match", "^error"), "Softsign")]
)
def test_another_failure_does_not_count(reduce, tmp_path, flags, left):
    graph = chain(["Relu", "Softsign", "Relu", "Softplus"])
    save(tmp_path / "m.onnx", f"g (float[4] v0) => (float[4] y) {{ {graph} }}")
    check = """grep -q Softsign {} || exit 0
      grep -q Softplus {} && echo "error: overflow in {}, at $$" || echo 'error: full'; exit 1"""
    assert operators(reduce(check, *flags)[1]) == left.split()


def test_a_hang_is_a_failure(reduce, tmp_path):
    save(tmp_path / "m.onnx", "g (float[2] x) => (float[2] y) { y = Softsign(x) }")
    assert reduce("sleep 60 # {}", "--timeout", "1")[0]["failure"] == "runs out of time"


CONTROL = """g (float[N,6] x, bool c, int64 n) => (float[N,6] y) {
  a = Relu(x)
  l = Loop(n, , a) <body = b (int64 i, bool go, float[N,6] s) => (bool on, float[N,6] t) {
    on = Identity(go)
    u = Neg(s)
    t = If(c) <then_branch = p () => (float[N,6] d) { d = Abs(u) },
               else_branch = q () => (float[N,6] f) { e = Softsign(u) h = Exp(e) f = Sin(h) }>
  }>
  y = Tanh(l)
}"""


def test_nested_graphs_are_inlined(reduce, tmp_path):
    save(tmp_path / "m.onnx", CONTROL)
    assert operators(reduce(has("Softsign"))[1]) == ["Softsign"]


def test_a_nested_graph_that_matters_is_shrunk(reduce, tmp_path):
    save(tmp_path / "m.onnx", CONTROL)
    said, small = reduce(has("Softsign", "else_branch"))
    assert operators(small) == ["If"]
    assert set(said["operators"]) - {"Identity"} == {"If", "Softsign"}


def test_an_open_size_stays_if_it_matters(reduce, tmp_path):
    body = "a = Relu(x) s = Shape(a) r = Reshape(a, s) y = Softsign(r)"
    save(tmp_path / "m.onnx", f"g (float[batch,6] x) => (float[batch,6] y) {{ {body} }}")
    _, small = reduce(has("Softsign", "batch"))
    assert operators(small) == ["Softsign"]
    assert not small.input[0].type.tensor_type.shape.dim[0].HasField("dim_value")
    _, small = reduce(has("Reshape"))
    assert (operators(small), len(small.input), len(small.initializer)) == (["Reshape"], 1, 1)


def test_sizes_shrink_together(reduce, tmp_path, ort):
    graph = "g (float[7,1,50] x) => (float[7,1,1,64] y) { y = LSTM<hidden_size = 64>(x, w, r, b) }"
    save(tmp_path / "m.onnx", graph, w=normal(1, 256, 50), r=normal(1, 256, 64), b=normal(1, 512))
    reduce(has("LSTM"))
    assert ort(tmp_path / "r.onnx", {"x": normal(2, 1, 2)})["y"].shape == (2, 1, 1, 2)


def test_a_cut_is_fed_its_real_values(reduce, tmp_path):
    graph = chain(["Neg", "Exp", "Softsign", "Relu"])
    save(tmp_path / "m.onnx", f"g (float[N] v0) => (float[N] y) {{ {graph} }}")
    np.savez(tmp_path / "in.npz", v0=(x := normal(9)))
    reduce("test -s {}.npz && " + has("Softsign"), "--data", "in.npz")
    (fed,) = np.load(tmp_path / "r.onnx.npz").values()
    np.testing.assert_allclose(fed, np.exp(-x[:2]), rtol=1e-6)


def test_weights_are_replaced_unless_the_failure_needs_them(reduce, tmp_path):
    secret = np.frombuffer(b"SECRETSECRETSECR", np.float32).reshape(2, 2)
    graph = "g (float[2,2] x) => (float[2,2] y) { y = Gemm(x, w, b) }"
    save(tmp_path / "m.onnx", graph, w=secret, b=(bias := normal(2)))
    said, small = reduce(has("Gemm"), "--replace-weights")
    written = (tmp_path / "r.onnx").read_bytes()
    assert (said["kept_weights"], len(small.initializer)) == ([], 2)
    assert b"SECR" not in written and bias.tobytes() not in written
    said, _ = reduce(has("SECRET"), "--replace-weights", status=3)
    assert said["kept_weights"] == ["w"]
    assert bias.tobytes() not in (tmp_path / "r.onnx").read_bytes()


def test_unknown_operators_are_cut_too(tenon, tmp_path):
    graph = chain(["my.First", "Relu", "my.Second", "my.Third"])
    save(tmp_path / "m.onnx", f"g (float[4] v0) => (float[4] y) {{ {graph} }}")
    said = tenon.json("reduce", "m.onnx", "--check", has("Second"), "-o", "r.onnx")
    assert said["operators"] == {"my.Second": 1}


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--check", "true"), "does not fail"),
        (("--check", "./absent"), "cannot be run"),
        (("--check", "false", "--match", "("), "not a regular expression"),
        (("--check", "false", "--match", "boom"), "nothing that matches"),
        (("--check", "test {} != m.onnx"), "as tenon writes it"),
    ],
)
def test_refusals(tenon, tmp_path, flags, words):
    save(tmp_path / "m.onnx", "g (float[2] x) => (float[2] y) { y = Relu(x) }")
    assert words in tenon("reduce", "m.onnx", "-o", "r.onnx", *flags, status=1).stderr
    assert not (tmp_path / "r.onnx").exists()


def test_the_source_is_never_overwritten(tenon, tmp_path):
    save(tmp_path / "m.onnx", "g (float[2] x) => (float[2] y) { a = Neg(x) y = Relu(a) }")
    tenon("reduce", "m.onnx", "-o", "m.onnx", "--check", "false", status=1)
    assert len(onnx.load(tmp_path / "m.onnx").graph.node) == 2


@pytest.mark.large
def test_a_fault_of_tensorrt(tenon, shared):
    check = f"{sys.executable} {shared}/tools/tensorrt_build.py"
    model = shared / "models/onnx/dtln_stage1/model.onnx"
    said = tenon.json("reduce", model, "--check", check, "-o", "r.onnx")
    assert said["nodes"] <= 5
    assert "MyelinCheckException" in said["failure"]
