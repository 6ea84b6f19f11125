"""Rounding changes only where nothing magnifies it. onnxruntime on the source is the oracle."""

import numpy as np
import onnx
import pytest

from tests.python.small_models import normal, save

F = np.float32
WHOLE = np.arange(1, 201, dtype=F)


def both(tenon, ort, inputs, *flags):
    """The outputs of `run`, and of onnxruntime on the result of `opt`."""
    tenon("opt", "m.onnx", "-o", "out.onnx", *flags)
    return tenon.run("m.onnx", inputs, *flags)["y"], ort(tenon.folder / "out.onnx", inputs)["y"]


# Each makes `a` of x, exactly, unless its steps are merged.
EXACT = {
    "factors": "p = Mul(x, seven) a = Div(p, many)",
    "box filter": "p = Conv(x, box) a = Div(p, many)",
    "product": "p = MatMul(x, ones) a = Div(p, many)",
    "batch norm": "a = BatchNormalization<epsilon = 0.0>(x, one, one, one, nine)",
    "mean": "a = ReduceMean<axes = [2]>(x)",
    "pool": "a = AveragePool<kernel_shape = [41]>(x)",
    "global pool": "a = GlobalAveragePool(x)",
}
MAGNIFIERS = {
    "cast": "t = Transpose(a) y = Cast<to = 6>(t)",
    "floor": "t = Gather(a, first) m = ReduceMax<axes = [0]>(a) j = Max(t, m) y = Floor(j)",
    "equal": "t = Concat<axis = 0>(a, a) y = Equal(t, seven)",
    "branch": """y = If(yes) <then_branch = t () => (float[?,?,?] f) { f = Ceil(a) },
                              else_branch = e () => (float[?,?,?] n) { n = Neg(a) }>""",
    "divisor": "t = Sub(a, seven) y = Reciprocal(t)",
}


@pytest.mark.parametrize("magnifier", MAGNIFIERS)
@pytest.mark.parametrize("steps", EXACT)
def test_exact_values_reach_a_magnifier_exactly(tenon, ort, steps, magnifier):
    kind = {"cast": "int32", "equal": "bool"}.get(magnifier, "float")
    model = save(
        tenon.folder / "m.onnx",
        f"g (float[200,1,41] x, bool yes) => ({kind}[?,?,?] y)"
        f"{{ {EXACT[steps]} {MAGNIFIERS[magnifier]} }}",
        seven=F(7),
        many=F(41),
        one=np.ones(1, F),
        nine=np.full(1, 9, F),
        box=np.ones((1, 1, 41), F),
        ones=np.ones((41, 2), F),
        first=np.arange(200)[::-1],
    )
    inputs = {"x": np.tile(WHOLE[:, None, None], 41), "yes": np.array(True)}
    for actual in both(tenon, ort, inputs):
        np.testing.assert_array_equal(actual, ort(model, inputs)["y"])


def test_a_threshold_after_a_network_leaves_it_free(tenon):
    layers = "".join(
        f"c{i} = Conv(r{i}, w{i}) n{i} = BatchNormalization(c{i}, s, s, s, s) "
        f"r{i + 1} = Relu(n{i}) "
        for i in range(4)
    )
    save(
        tenon.folder / "m.onnx",
        f"g (float[1,8,12,12] r0) => (bool[1,8,4,4] y) {{ {layers} y = Greater(r4, half) }}",
        s=np.full(8, 1.5, F),
        half=F(0.5),
        **{f"w{i}": normal(8, 8, 3, 3, seed=i) for i in range(4)},
    )
    tenon("opt", "m.onnx", "-o", "out.onnx")
    ops = [node.op_type for node in onnx.load(tenon.folder / "out.onnx").graph.node]
    assert ops == ["Conv", "Relu"] * 4 + ["Greater"]


@pytest.mark.parametrize(
    ("norm", "target"),
    [
        ("y = LayerNormalization(x, row, row)", "cpu"),
        ("y = LayerNormalization(x, row, row)", "opencl"),
        ("y = InstanceNormalization(x, s, s)", "cpu"),
        (
            "p = MaxPool<kernel_shape = [1, 2], pads = [0, 0, 0, 1]>(x) "
            "y = InstanceNormalization(p, s, s)",
            "cpu",
        ),
    ],
)
def test_a_flat_input_is_normalised_to_the_bias(tenon, norm, target):
    graph = f"g (float[1,4,13,41] x) => (float[1,4,13,41] y) {{ {norm} }}"
    save(tenon.folder / "m.onnx", graph, row=np.ones(41, F), s=np.ones(4, F))
    y = tenon.run("m.onnx", {"x": np.full((1, 4, 13, 41), 1931.7, F)}, "--target", target)["y"]
    np.testing.assert_array_equal(y, np.ones_like(y))


@pytest.mark.parametrize("outlier", [np.nan, np.inf, -3e38, 1e12, -9999])
@pytest.mark.parametrize("threads", [1, 2])
def test_winograd_keeps_an_outlier_in_its_own_windows(tenon, ort, outlier, threads):
    model = save(
        tenon.folder / "m.onnx",
        """g (float[2,19,17,18] x, float[2,21,17,18] z) => (float[2,21,17,18] y) {
             c = Conv<pads = [1, 1, 1, 1]>(x, w, b) s = Add(c, z) y = LeakyRelu(s) }""",
        w=normal(21, 19, 3, 3) / 10,
        b=normal(21),
    )
    assert "winograd" in tenon("print", "m.onnx", "--target", "cpu").stdout
    inputs = {"x": normal(2, 19, 17, 18, seed=1), "z": normal(2, 21, 17, 18, seed=2)}
    inputs["x"][1, :, :9] = 0
    for place in [(0, 3, 5, 6), (0, 18, 16, 17), (0, 0, 0, 0), (1, 7, 4, 11)]:
        inputs["x"][place] = outlier
    actual = tenon.run("m.onnx", inputs, "--threads", threads)["y"]
    np.testing.assert_allclose(actual, ort(model, inputs)["y"], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("target", ["onnx", "cpu"])
@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        ("c{i} = Conv(x{i}, w) x{j} = BatchNormalization(c{i}, s{i}, s{i}, s{i}, s{i})", (1, 1)),
        ("c{i} = Gemm<transB = 1>(x{i}, w) x{j} = Mul(c{i}, s{i})", ()),
    ],
)
def test_folding_does_not_multiply_a_shared_weight(tenon, layer, shape, target):
    body = " ".join(layer.format(i=i, j=i + 1) for i in range(40))
    sizes = ",".join(map(str, (1, 120, *shape)))
    save(
        tenon.folder / "m.onnx",
        f"g (float[{sizes}] x0) => (float[{sizes}] x40) {{ {body} }}",
        w=normal(120, 120, *shape),
        **{f"s{i}": 1 + normal(120, seed=i) ** 2 for i in range(40)},
    )
    tenon("opt", "m.onnx", "-o", "out.onnx", "--target", target)
    before, after = ((tenon.folder / name).stat().st_size for name in ("m.onnx", "out.onnx"))
    assert after < 1.2 * before


def test_a_precision_that_the_opset_lacks_is_an_error(tenon):
    graph = "g (float[2,8] x) => (float[2,8] y) { y = MatMul(x, w) }"
    model = save(tenon.folder / "m.onnx", graph, w=normal(8, 8))
    model.opset_import[0].version = 11
    onnx.save(model, tenon.folder / "m.onnx")
    error = tenon("opt", "m.onnx", "-o", "out.onnx", "--precision", "bf16", status=1).stderr
    assert "(Unimplemented)" in error
    assert "changed nothing" in error
    assert "--opset" in error
    assert not (tenon.folder / "out.onnx").exists()
    tenon("opt", "m.onnx", "-o", "out.onnx", "--precision", "bf16", "--opset", 13)
