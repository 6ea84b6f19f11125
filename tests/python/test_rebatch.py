"""Changing a fixed size. The oracle is the PyTorch module, or onnxruntime on each sample."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.python.caffe_files import layer, write_net
from tests.python.test_surgery import normal, opt, ports, refusal, write


def export_modules(folder, batch):
    from tests.python import rebatch_modules

    rebatch_modules.export_all(folder, batch)


export_modules.helpers = [Path(__file__).with_name("rebatch_modules.py")]


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("optimized", [False, True])
def test_modules_with_a_freed_batch_give_what_pytorch_gives(tenon, ort, exported, batch, optimized):
    right, refused = [], []
    for path in sorted(exported(export_modules, batch).glob("*.json")):
        facts, model = json.loads(path.read_text()), path.with_suffix(".onnx")
        if optimized:
            tenon("opt", model, "-o", model := "once.onnx")
        flags = [f"--shape={x}={','.join(map(str, s))}" for x, s in facts["shapes"].items()]
        flags += [f"--batch-axis={x}={facts['axis']}" for x in facts["shapes"] if facts["axis"]]
        done = tenon("opt", model, "-o", "freed.onnx", *flags, status=1 if facts["mixes"] else None)
        if done.returncode:
            assert "batch cannot be changed" in done.stderr, path.stem
            refused += [] if facts["mixes"] else [path.stem]
            continue
        onnx.checker.check_model(tenon.folder / "freed.onnx", full_check=True)
        for size in (1, 3):
            data = np.load(path.with_suffix(f".{size}.npz"))
            outputs = ort(tenon.folder / "freed.onnx", {x: data[x] for x in facts["shapes"]})
            for name, y in outputs.items():
                np.testing.assert_allclose(
                    y, data[name], 1e-3, 1e-4, err_msg=path.stem, strict=True
                )
        right.append(path.stem)
    assert len(right) >= 30
    # Its indices spell out both samples.
    assert refused == (["token_of_each_sample"] if batch == 2 else [])


def each_sample(ort, model, inputs, name="y", axis=0, **shared):
    count = len(next(iter(inputs.values())))
    samples = [{x: array[i : i + 1] for x, array in inputs.items()} for i in range(count)]
    return np.concatenate([ort(model, sample | shared)[name] for sample in samples], axis)


@pytest.mark.parametrize(
    "body",
    [
        "s = Constant<value_ints=[1, 24]>()  r = Reshape(x, s)  y = Softmax(r)",
        "s = Constant<value_ints=[1, -1]>()  r = Reshape(x, s)  y = Softmax(r)",
        # The batch joins another axis, and comes out again.
        """s = Constant<value_ints=[4, 6]>()  r = Reshape(x, s)  m = Softmax(r)
           t = Constant<value_ints=[1, 24]>()  y = Reshape(m, t)""",
        # The heads of PyTorch's MultiheadAttention: [sequence, batch*heads, size].
        """a = Transpose<perm=[1, 0, 2]>(x)  s = Constant<value_ints=[4, 2, 3]>()  r = Reshape(a, s)
           b = Transpose<perm=[1, 0, 2]>(r)  m = Softmax<axis=1>(b)
           t = Constant<value_ints=[1, 24]>()  y = Reshape(m, t)""",
        # No axis of [6, 4] has the samples as [4, batch, 6] does.
        """a = Transpose<perm=[1, 0, 2]>(x)  s = Constant<value_ints=[6, 4]>()  r = Reshape(a, s)
           m = Softmax(r)  t = Constant<value_ints=[1, 24]>()  y = Reshape(m, t)""",
        # A loop whose state starts as a constant.
        """f = Flatten(x)  n = Constant<value=int64 {3}>()  s = Constant<value_ints=[1, 24]>()
           z = ConstantOfShape(s)
           y = Loop(n, , z) <body = b (int64 i, bool c, float[1,24] h) => (bool d, float[1,24] k) {
               d = Identity(c)  a = Add(h, f)  r = Reshape(a, s)  k = Softmax(r) }>""",
    ],
)
@pytest.mark.parametrize("size", ["batch", "3"])
def test_a_changed_batch_gives_what_separate_runs_give(tenon, ort, body, size):
    model = write(tenon, f"g (float[1,4,6] x) => (float[1,24] y) {{ {body} }}")
    result = opt(tenon, "--shape", f"x={size},4,6")
    assert ports(result.graph.output) == {"y": [3 if size == "3" else size, 24]}
    inputs = {"x": normal(3, 4, 6)}
    for outputs in (ort(result, inputs), tenon.run("in.onnx", inputs, "--shape", f"x={size},4,6")):
        np.testing.assert_allclose(outputs["y"], each_sample(ort, model, inputs), rtol=1e-4)


def test_an_input_that_keeps_its_shape_is_shared_by_the_samples(tenon, ort):
    model = write(
        tenon,
        """g (float[1,2,3] x, float[1,3] token, bool c) => (float[1,9] y) {
        s = Constant<value_ints=[1, 6]>()
        f = If(c) <then_branch = t () => (float[1,6] a) { a = Reshape(x, s) },
                   else_branch = e () => (float[1,6] b) { b = ConstantOfShape(s) }>
        y = Concat<axis=1>(token, f) }""",
    )
    result, inputs = opt(tenon, "--shape", "x=n,2,3"), {"x": normal(3, 2, 3)}
    for condition in (True, False):
        shared = {"token": normal(1, 3), "c": np.array(condition)}
        expected = each_sample(ort, model, inputs, **shared)
        np.testing.assert_array_equal(ort(result, inputs | shared)["y"], expected)


def test_a_batch_is_freed_beside_a_dynamic_length(tenon, ort):
    model = write(
        tenon,
        """g (float[1,t,4] x) => (float[1,t,4] y) {
        s = Constant<value_ints=[-1, 2, 2]>()  r = Reshape(x, s)  h = Transpose<perm=[1, 0, 2]>(r)
        k = Transpose<perm=[1, 2, 0]>(r)  p = MatMul(h, k)  m = Softmax(p)  v = MatMul(m, h)
        w = Transpose<perm=[1, 0, 2]>(v)  z = Shape(x)  y = Reshape(w, z) }""",
    )
    result = opt(tenon, "--shape", "x=n,t,4")
    for inputs in ({"x": normal(3, 5, 4)}, {"x": normal(2, 1, 4)}):
        expected = each_sample(ort, model, inputs)
        np.testing.assert_allclose(ort(result, inputs)["y"], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("y = Softmax<axis=0>(x)", "across the samples"),
        ("y = ReduceMean(x)", "across the samples"),
        (
            "b = Constant<value_ints=[0]>()  e = Constant<value_ints=[1]>()  y = Slice(x, b, e)",
            "at 1",
        ),
        ("t = Constant<value=float[1,1,2] {1, 2}>()  y = Concat<axis=0>(t, x)", "across"),
        ("s = Shape<end=1>(x)  n = Cast<to=1>(s)  y = Div(x, n)", "number of samples"),
        ("y = Squeeze(x)", "--batch-axis y=AXIS"),
        ("r = RandomNormal<shape=[1, 1, 2]>()  y = Add(x, r)", "random"),
        ("y = my.Mystery(x)", "cannot show"),
    ],
)
def test_what_blocks_a_new_batch_is_named_with_a_remedy(tenon, body, reason):
    write(tenon, f"g (float[1,1,2] x) => (float[] y) {{ {body} }}")
    message = refusal(tenon, "--shape", "x=batch,1,2")
    assert "batch cannot be changed" in message
    assert reason in message
    assert "--batch-axis" in message


def test_a_constant_is_repeated_only_if_its_rows_agree(tenon, ort):
    text = """g (float[2,2] x) => (float[2,2] y) {
        c = Constant<value=float[2,2] {%s}>()  y = Add(x, c) }"""
    write(tenon, text % "1, 2, 1, 2.001")
    assert "differs from one sample to the next" in refusal(tenon, "--shape", "x=3,2")
    write(tenon, text % "1, 2, 1, 2")
    x = normal(3, 2)
    np.testing.assert_allclose(ort(opt(tenon, "--shape=x=3,2"), {"x": x})["y"], x + [1, 2], 1e-6)


def test_the_run_of_the_source_has_the_last_word(tenon):
    # A scale for each row looks like one that all samples share.
    write(
        tenon,
        """g (float[2,2] x) => (float[2,2] y) {
        s = Constant<value=float[2,1] {1, 5}>()  y = LayerNormalization(x, s) }""",
    )
    assert "batch cannot be changed" in refusal(tenon, "--shape", "x=n,2")


TIME_FIRST = """g (float[4,1,2] x) => (float[4,2] y) {
    s = Constant<value_ints=[4, 2]>()  r = Reshape(x, s)  y = Softmax<axis=0>(r) }"""


def test_the_user_says_which_axes_list_the_samples(tenon, ort):
    import tenon as module

    model = write(tenon, TIME_FIRST)
    assert "--batch-axis NAME=AXIS" in refusal(tenon, "--shape", "x=4,3,2")
    assert "--batch-axis y=AXIS" in refusal(tenon, "--shape", "x=4,batch,2")
    assert "no axis 3" in refusal(tenon, "--shape", "x=4,3,2", "--batch-axis", "x=3")
    assert "not an axis" in refusal(tenon, "--batch-axis", "x=first")
    assert "no tensor 'z'" in refusal(tenon, "--batch-axis", "z=0")
    x = normal(4, 3, 2)
    expected = np.concatenate([ort(model, {"x": x[:, i : i + 1]})["y"] for i in range(3)])
    for result in (
        opt(tenon, "--shape", "x=4,batch,2", "--batch-axis", "y=0"),
        module.optimize(model, shape={"x": [4, 3, 2]}, batch_axis={"x": 1, "y": 0}),
    ):
        np.testing.assert_allclose(ort(result, {"x": x})["y"], expected, rtol=1e-5)
    assert tenon.json("passes", "--batch-axis=x=none")["batch_axis"] == {"x": "none"}


def test_axes_of_size_1_that_may_have_been_swapped_are_left_to_the_user(tenon, ort):
    model = write(
        tenon,
        """g (float[1,1,1] x) => (float[1,1,1] y) {
        w = Constant<value=float[1,1,1] {0.5}>()  all, y = RNN<hidden_size=1>(x, w, w) }""",
    )
    assert "across the samples" in refusal(tenon, "--shape", "x=n,1,1")
    assert "--batch-axis y=AXIS" in refusal(tenon, "--shape", "x=batch,1,1")
    inputs = {"x": normal(3, 1, 1)}
    for axis in (0, 1):
        result = opt(tenon, "--shape", "x=batch,1,1", "--batch-axis", f"y={axis}")
        expected = each_sample(ort, model, inputs, axis=axis)
        np.testing.assert_allclose(ort(result, inputs)["y"], expected, 1e-5, strict=True)


def test_a_first_axis_that_is_no_batch_follows_the_graph(tenon, ort):
    write(tenon, "g (float[4,2] x) => (float[1,2] y) { y = ReduceMax<axes=[0]>(x) }")
    assert "--batch-axis x=AXIS or x=none" in refusal(tenon, "--shape", "x=points,2")
    result, x = opt(tenon, "--shape", "x=points,2", "--batch-axis", "x=none"), normal(7, 2)
    np.testing.assert_array_equal(ort(result, {"x": x})["y"], x.max(0, keepdims=True))


def test_freed_height_and_width_go_to_the_open_size(tenon, ort):
    write(
        tenon,
        """g (float[1,4,4,6] x) => (float[1,48,2] y) {
        s = Constant<value_ints=[1, -1, 2]>()  y = Reshape(x, s) }""",
    )
    x = normal(2, 3, 5, 6)
    result = opt(tenon, "--shape", "x=n,h,w,6")
    np.testing.assert_array_equal(ort(result, {"x": x})["y"], x.reshape(2, -1, 2))


@pytest.mark.parametrize(
    "body",
    [
        "s = Constant<value_ints=[1, 4, 8, 8]>()  y = Resize(x, , , s)",
        "s = Constant<value_ints=[1, 4, 4, 2, 2]>()  y = Reshape(x, s)",
        "s = Constant<value_ints=[1, 4, 4, -1]>()  y = Reshape(x, s)",
        "f = Flatten(x)  s = Constant<value_ints=[1, 4, 4, -1]>()  y = Reshape(f, s)",
        "i = Constant<value=int64 {3}>()  y = Gather<axis=2>(x, i)",
        """b = Constant<value_ints=[0, 0, 0]>()  e = Constant<value_ints=[1, 4, 2]>()
           y = Slice(x, b, e)""",
        """a = Constant<value_ints=[2]>()  s = ReduceSum(x, a)  n = Constant<value_float=0.25>()
           y = Mul(s, n)""",
        "y = AveragePool<kernel_shape=[4, 4]>(x)",
        "c = Constant<value=float[4,1] {1, 2, 3, 4}>()  y = Add(x, c)",
    ],
)
@pytest.mark.parametrize("height", ["height", "8", "1"])
def test_a_node_that_spells_out_the_old_height_is_named(tenon, body, height):
    write(tenon, f"g (float[1,4,4,4] x) => (float[] y) {{ {body} }}")
    message = refusal(tenon, "--shape", f"x=1,4,{height},4")
    assert "fixed sizes cannot be changed" in message
    assert "'y'" in message
    assert "Export it at the new sizes" in message


@pytest.mark.parametrize("size", ["batch", "3"])
def test_a_caffe_net_that_spells_out_its_batch(tenon, size):
    flatten = layer("Reshape", "reshape_param { shape { dim: 1 dim: -1 } }", tops="f", name="flat")
    net = write_net(tenon.folder, {"x": (1, 2, 2)}, flatten + layer("Softmax", bottoms="f"))
    x = normal(3, 2, 2)
    powers = np.exp(x.reshape(3, 4))
    y = tenon.run(net, {"x": x}, f"--shape=x={size},2,2")["y"]
    np.testing.assert_allclose(y, powers / powers.sum(1, keepdims=True), 1e-5)

    write_net(tenon.folder, {"x": (1, 2, 2)}, layer("Softmax", "softmax_param { axis: 0 }"))
    message = tenon("opt", net, "-o", "out.onnx", f"--shape=x={size},2,2", status=1).stderr
    assert "across the samples" in message


def test_mnist_freed_to_any_batch_gives_what_three_runs_give(tenon, ort, shared):
    model = shared / "models/onnx/mnist_cntk/model.onnx"
    inputs = {"Input3": normal(3, 1, 28, 28)}
    expected = each_sample(ort, model, inputs, "Plus214_Output_0")
    flags = ["--shape", "Input3=batch,1,28,28"]
    for outputs in (ort(opt(tenon, *flags, model=model), inputs), tenon.run(model, inputs, *flags)):
        np.testing.assert_allclose(outputs["Plus214_Output_0"], expected, atol=1e-4)
