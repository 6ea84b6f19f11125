"""Changing a model's interface. onnxruntime on the original model is the oracle."""

import json

import numpy as np
import onnx
import pytest

RNG = np.random.default_rng(0)


def write(tenon, text, opset=17):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}, "my": 1]>{text}')
    onnx.save(model, tenon.folder / "in.onnx")
    return model


def opt(tenon, *flags, model="in.onnx"):
    tenon("opt", model, "-o", "out.onnx", *flags)
    result = onnx.load(tenon.folder / "out.onnx")
    onnx.checker.check_model(result, full_check=True)
    return result


def refusal(tenon, *flags):
    message = tenon("opt", "in.onnx", "-o", "out.onnx", *flags, status=1).stderr
    assert not (tenon.folder / "out.onnx").exists()
    return message


def ports(values):
    return {
        value.name: [d.dim_param or d.dim_value for d in value.type.tensor_type.shape.dim]
        for value in values
    }


def normal(*shape):
    return RNG.normal(size=shape).astype(np.float32)


BRANCHES = """g (float[n,4] x, float[n,4] z) => (float[n,4] y) {
    a = Relu(x)  b = Neg(z)  c = Add(a, b)  y = Tanh(c) }"""


def test_a_cut_keeps_what_lies_between_its_tensors(tenon, ort):
    write(tenon, BRANCHES)
    result = opt(tenon, "--inputs", "b,a", "--outputs", "c")
    assert list(ports(result.graph.input).items()) == [("b", ["n", 4]), ("a", ["n", 4])]
    a, b = normal(2, 4), normal(2, 4)
    np.testing.assert_allclose(ort(result, {"a": a, "b": b})["c"], a + b)


def test_inputs_that_the_new_outputs_do_not_need_go(tenon):
    write(tenon, BRANCHES)
    assert ports(opt(tenon, "--outputs", "a").graph.input) == {"x": ["n", 4]}


@pytest.mark.parametrize(
    "flags",
    [("--shape", "z=2,4"), ("--type", "z=float16"), ("--rename", "z=w"), ("--const", "z=1")],
)
def test_a_change_to_an_input_that_the_cut_removes_is_passed_over(tenon, flags):
    write(tenon, BRANCHES)
    warning = tenon("opt", "in.onnx", "-o", "out.onnx", "--outputs", "a", *flags).stderr
    assert "the cut removes input 'z'" in warning
    assert ports(onnx.load(tenon.folder / "out.onnx").graph.input) == {"x": ["n", 4]}


def test_a_symbol_that_the_cut_removes_may_be_bound(tenon):
    write(tenon, "g (float[n] x, float[m] z) => (float[n] a, float[m] b) { a = Abs(x) b = Neg(z) }")
    result = opt(tenon, "--outputs", "a", "--dim", "n=2", "--dim", "m=3")
    assert ports(result.graph.input) == {"x": [2]}


def test_an_incomplete_cut_lists_what_is_still_needed(tenon):
    write(tenon, BRANCHES)
    message = refusal(tenon, "--inputs", "a")
    assert "still need 'b'" in message
    assert "'z'" in message


def test_a_symbol_is_bound_in_every_input(tenon):
    write(tenon, BRANCHES)
    for flags in (["--dim", "n=5"], ["--shape", "x=5,4"]):
        result = opt(tenon, *flags)
        assert ports(result.graph.input) == {"x": [5, 4], "z": [5, 4]}
        assert ports(result.graph.output) == {"y": [5, 4]}


LOOKUP = """g (int64[3] ids, float scale) => (float[3] y) {
    t = Constant<value_floats=[10.0, 20.0, 30.0]>()  e = Gather(t, ids)  y = Mul(e, scale) }"""


def test_types_constants_and_names_change_together(tenon, ort):
    write(tenon, LOOKUP)
    pipeline = {
        "type": {"ids": "int32", "y": "float64"},
        "const": {"scale": 0.5},
        "rename": {"ids": "y", "y": "ids"},
    }
    (tenon.folder / "job.json").write_text(json.dumps(pipeline))
    by_flags = ["--type", "ids=int32", "--type", "y=float64", "--const", "scale=0.5"]
    for flags in (
        [*by_flags, "--rename", "ids=y", "--rename", "y=ids"],
        ["--pipeline", "job.json"],
    ):
        outputs = ort(opt(tenon, *flags), {"y": np.array([2, 0, 1], np.int32)})
        assert outputs["ids"].dtype == np.float64
        assert outputs["ids"].tolist() == [15, 5, 10]


def test_a_constant_comes_from_a_list_or_a_file(tenon, ort):
    write(tenon, LOOKUP)
    np.save(tenon.folder / "ids.npy", np.array([2, 0, 1]))
    for value in ("2,0,1", "ids.npy"):
        outputs = ort(opt(tenon, "--const", f"ids={value}"), {"scale": np.array(1, np.float32)})
        assert outputs["y"].tolist() == [30, 10, 20]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--shape", "idz=3"], "no input 'idz'\n  [Hint: Did you mean 'ids'?]"),
        (["--shape", "ids=3,1"], "is given 2 sizes"),
        (["--shape", "ids=3x"], "'3x' is not a size"),
        (["--dim", "n=2"], "no input has a size called 'n'"),
        (["--outputs", "ee"], "no tensor 'ee'"),
        (["--const", "ids=1.5"], "'1.5' is not a value of type int64"),
        (["--const", "ids=1,2"], "cannot make a constant of input 'ids'"),
        (["--type", "ids=int"], "'int' is not an element type"),
        (["--rename", "ids=scale"], "(AlreadyExists)"),
    ],
)
def test_a_bad_request_names_its_cause(tenon, flags, expected):
    write(tenon, LOOKUP)
    assert expected in refusal(tenon, *flags)


def test_initializers_that_are_inputs_become_constants_only_when_asked(tenon):
    write(
        tenon,
        """g (float[2] a, float[2] x, float[2] b) => (float[2] y)
           <float[2] a = {1, 2}, float[2] b = {30, 40}> { s = Add(a, b)  y = Mul(x, s) }""",
    )
    assert "--const-defaults" in tenon("opt", "in.onnx", "-o", "out.onnx").stdout
    assert [value.name for value in opt(tenon).graph.input] == ["a", "x", "b"]
    for flags, sums in [([], [31, 42]), (["--const", "a=5"], [35, 45])]:
        graph = opt(tenon, "--const-defaults", *flags).graph
        assert [value.name for value in graph.input] == ["x"]
        assert [onnx.numpy_helper.to_array(each).tolist() for each in graph.initializer] == [sums]
    assert tenon.json("passes", "--const-defaults")["const_defaults"] is True
