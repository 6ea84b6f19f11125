"""Models go through import and export, and ONNX's checker and onnxruntime judge the result."""

import os
import re
import subprocess
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

ROOT = Path(__file__).parents[2]
BACKEND_TESTS = Path(onnx.__file__).parent / "backend/test/data"


def opt(source, target, opset=0):
    command = [os.environ["TENON_BIN"], "opt", source, "-o", target, "--no-passes", "--quiet"]
    command += ["--opset", str(opset)] if opset else []
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture
def convert(tmp_path):
    def through_tenon(model, opset=0):
        onnx.save(model, tmp_path / "in.onnx")
        done = opt(tmp_path / "in.onnx", tmp_path / "out.onnx", opset)
        assert done.returncode == 0, done.stderr
        result = onnx.load(tmp_path / "out.onnx")
        onnx.checker.check_model(result, full_check=True)
        return result

    return through_tenon


def parse(opset, text):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1, "custom": 1]>'
    return onnx.shape_inference.infer_shapes(onnx.parser.parse_model(header + text))


def run(model, size=3):
    """The outputs for seeded inputs, with `size` for each symbol."""
    random = np.random.default_rng(0)
    feed = {}
    for port in model.graph.input:
        tensor = port.type.tensor_type
        shape = [size if dim.dim_param else dim.dim_value for dim in tensor.shape.dim]
        dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        feed[port.name] = np.asarray(random.uniform(-4, 4, shape)).astype(dtype)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)


def assert_same_outputs(result, model, size=3):
    for actual, expected in zip(run(result, size), run(model, size), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5, strict=True)


def image_graph(nodes, rank=4, dtype="float"):
    return f"g (float[n,4,5,6] x) => ({dtype}[{','.join('?' * rank)}] y) {{ {nodes} }}"


def ints(name, *values):
    return f"{name} = Constant<value = int64[{len(values)}] {{{str(values).strip('(,)')}}}>() "


def floats(name, shape, count=None, values=None):
    values = values or [0.5 + 0.25 * i for i in range(count)]
    return f"{name} = Constant<value = float[{shape}] {{{str(values)[1:-1]}}}>() "


def resize_10(*scales):
    return image_graph(floats("s", 4, values=[1.0, 1.0, *scales]) + "y = Resize(x, s)")


# Name: the source's opset, the other opsets to write, the graph.
CONVERSIONS = {
    "softmax_flattens": (11, [7, 13, 21], image_graph("y = Softmax(x)")),
    "log_softmax_flattens": (9, [11, 21], image_graph("y = LogSoftmax<axis = 2>(x)")),
    "hardmax_flattens": (11, [13], image_graph("y = Hardmax<axis = -2>(x)")),
    "softmax_on_one_axis": (13, [7, 12], image_graph("y = Softmax<axis = 1>(x)")),
    "clip": (9, [7, 11, 21], image_graph("y = Clip<max = 1.5>(x)")),
    "clip_by_operands": (13, [9], image_graph("m = ReduceMean<keepdims=0>(x) y = Clip(x, m)")),
    "pad": (9, [11, 21], image_graph("y = Pad<pads = [0,0,1,2,0,0,3,0], value = 2.5>(x)")),
    "pad_axes": (18, [9, 13], image_graph(ints("p", 1, 2) + ints("a", -1) + "y = Pad(x, p, , a)")),
    "slice": (9, [10, 21], image_graph("y = Slice<starts = [1], ends = [-1], axes = [2]>(x)")),
    "top_k": (9, [10, 21], image_graph("y, i = TopK<k = 2>(x)")),
    "dropout": (9, [10, 21], image_graph("y, unread = Dropout<ratio = 0.2>(x)")),
    "dropout_mask": (13, [9, 11], image_graph("d, y = Dropout(x)", dtype="bool")),
    "reduce": (11, [7, 13, 18], image_graph("m = ReduceMax<axes=[-1]>(x) y = ReduceSum(m)")),
    "reduce_nothing": (13, [11], image_graph("y = ReduceSum<noop_with_empty_axes = 1>(x)")),
    "squeeze": (
        11,
        [7, 13],
        image_graph("u = Unsqueeze<axes=[-1,1]>(x) y = Squeeze<axes=[1,-1]>(u)"),
    ),
    "split_evenly": (11, [13, 18], image_graph("a, y = Split<axis = 1>(x)")),
    "split_by_list": (11, [13, 18], image_graph("a, y = Split<axis = 2, split = [1, 4]>(x)")),
    "split_unevenly": (18, [11, 13], image_graph("a, y = Split<axis = 2, num_outputs = 2>(x)")),
    "split_a_symbol": (18, [11, 13], image_graph("a, y = Split<num_outputs = 2>(x)")),
    "shape_range": (15, [9, 13], image_graph("y = Shape<start = -3, end = 3>(x)", 1, "int64")),
    "upsample": (7, [9, 10, 11, 21], image_graph("y = Upsample<scales = [1.0,1.0,1.5,2.7]>(x)")),
    "upsample_linear": (
        9,
        [7, 10, 21],
        image_graph(floats("s", 4, values=[1, 1, 2, 1.5]) + 'y = Upsample<mode = "linear">(x, s)'),
    ),
    "resize_enlarges": (10, [9, 11, 21], resize_10(1.5, 2.7)),
    "resize_shrinks": (10, [11, 21], resize_10(0.6, 0.7)),
    "resize_both_ways": (10, [11, 21], resize_10(0.6, 1.7)),
    "resize_as_tensorflow": (
        11,
        [21],
        image_graph(
            "e = Constant<value = float[0] {}>() "
            + floats("s", 4, values=[1, 1, 0.7, 2.5])
            + """y = Resize<coordinate_transformation_mode = "tf_half_pixel_for_nn",
                            nearest_mode = "floor">(x, e, s)"""
        ),
    ),
    "resize_past_the_centres": (
        11,
        [9, 13],
        image_graph(
            "e = Constant<value = float[0] {}>() "
            + floats("s", 4, values=[1, 1, 0.7, 2.5])
            + 'y = Resize<coordinate_transformation_mode = "tf_half_pixel_for_nn">(x, e, s)'
        ),
    ),
    "resize_to_whole_multiples": (
        13,
        [7, 10],
        image_graph(ints("k", 1, 1, 2, 3) + "d = Shape(x) s = Mul(d, k) y = Resize(x, , , s)"),
    ),
    "resize_cubic": (
        18,
        [7, 10],
        image_graph(ints("s", 9, 4) + 'y = Resize<mode = "cubic", axes = [3, 2]>(x, , , s)'),
    ),
    "slice_with_steps": (
        13,
        [9],
        image_graph(ints("s", -2) + ints("e", -9) + "y = Slice(x, s, e, s, s)"),
    ),
    "pad_that_wraps": (
        19,
        [9, 18],
        image_graph(ints("p", 0, 0, 2, -1, 0, 0, 1, 3) + 'y = Pad<mode = "wrap">(x, p)'),
    ),
    "pixel_shuffle": (
        13,
        [9],
        image_graph('c = Concat<axis = 1>(x, x) y = DepthToSpace<blocksize = 2, mode = "CRD">(c)'),
    ),
    "pool_rounding_up": (
        13,
        [7],
        image_graph("y = AveragePool<kernel_shape = [2, 3], strides = [2, 2], ceil_mode = 1>(x)"),
    ),
    "celu": (12, [8], image_graph("n = Neg(x) y = Celu<alpha = -2.0>(n)")),
    "equal_floats": (13, [9], image_graph("r = Relu(x) y = Equal(x, r)", dtype="bool")),
    "smallest_k": (13, [9], image_graph(ints("k", 2) + "y, i = TopK<largest = 0>(x, k)")),
    "batch_statistics": (
        12,
        [7, 15],
        image_graph(
            floats("s", 4, 4)
            + "m = Abs(s) v = Sqrt(s) y, a, b, c, d = BatchNormalization(x, s, s, m, v)"
        ),
    ),
    "training_mode": (
        15,
        [12],
        image_graph(
            floats("s", 4, 4)
            + "m = Abs(s) v = Sqrt(s) "
            + "y, a, b = BatchNormalization<training_mode = 1>(x, s, s, m, v)"
        ),
    ),
    "image_scaler": (7, [9, 13], image_graph("y = ImageScaler<bias = [1.0, 2.0, 3.0, 4.0]>(x)")),
    "resize_axes": (
        18,
        [11, 13],
        image_graph(ints("s", 9, 4) + "y = Resize<axes=[3,2]>(x, , , s)"),
    ),
    "scatter": (
        9,
        [11, 21],
        image_graph(
            "i = Constant<value = int64[1,1,1,2] {3, 1}>() "
            + floats("u", "1,1,1,2", 2)
            + "y = Scatter<axis = 1>(x, i, u)"
        ),
    ),
    "batch_norm_per_position": (
        7,
        [9, 15],
        image_graph(floats("p", "4,5,6", 120) + "y = BatchNormalization<spatial=0>(x, p, p, p, p)"),
    ),
    "grid_sample": (
        16,
        [20],
        """g (float[1,2,4,4] x, float[1,3,3,2] grid) => (float[1,2,3,3] y) {
            y = GridSample<mode = "bicubic", padding_mode = "reflection">(x, grid) }""",
    ),
    "roi_align": (
        10,
        [16, 21],
        image_graph(
            floats("r", "1,4", values=[0.5, 1, 4, 3.5])
            + ints("b", 1)
            + "y = RoiAlign<output_height = 2, output_width = 2>(x, r, b)"
        ),
    ),
    "dft": (17, [20], "g (float[2,4,8,1] x) => (float[2,4,8,2] y) { y = DFT(x) }"),
    "dft_default_axis": (20, [17], "g (float[2,4,8,1] x) => (float[2,4,8,2] y) { y = DFT(x) }"),
    "gemm": (13, [7, 9], "g (float[2,3] a, float[3,4] b) => (float[2,4] y) { y = Gemm(a, b) }"),
    "gelu": (20, [9, 11, 13], image_graph('a = Gelu(x) y = Gelu<approximate = "tanh">(a)')),
    "activations": (18, [9, 13], image_graph("a = Mish(x) b = HardSwish(a) y = Celu(b)")),
    "layer_norm": (
        17,
        [11, 13],
        image_graph(floats("s", 6, 6) + "y = LayerNormalization(x, s, s)"),
    ),
    "rms_norm": (23, [11, 14], image_graph(floats("s", 6, 6) + "y = RMSNormalization(x, s)")),
    "group_norm": (
        21,
        [11, 18],
        image_graph(floats("s", 4, 4) + "y = GroupNormalization<num_groups = 2>(x, s, s)"),
    ),
    "attention": (23, [11, 14, 21], image_graph("y = Attention<is_causal = 1>(x, x, x)")),
    "trilu": (14, [11], image_graph("y = Trilu<upper = 0>(x)")),
    "last_maximum": (
        13,
        [11],
        image_graph("f = Sign(x) y = ArgMax<axis = -1, select_last_index = 1>(f)", dtype="int64"),
    ),
    "narrow_integers": (14, [13], "g (int8[9] x) => (int8[9] y) { a = Mul(x, x) y = Sub(a, x) }"),
    "integer_clip": (
        13,
        [11],
        "g (int32[9] x) => (int32[9] y) <int32 a = {-1}, int32 b = {2}> { y = Clip(x, a, b) }",
    ),
    "local_function": (
        11,
        [12, 13, 18],
        image_graph("a = local.F<axes = [1]>(x) y = local.F<axes = [2]>(a)")
        + """<domain: "local", opset_import: ["": 11]> F <axes> (a) => (c) {
            b = ReduceSum<axes: ints = @axes>(a) d = Add(a, b) c = Softmax(d) }""",
    ),
}


@pytest.mark.parametrize("name", CONVERSIONS)
def test_conversion_keeps_the_outputs(name, convert):
    opset, targets, text = CONVERSIONS[name]
    model = parse(opset, text)
    for target in [opset, *targets]:
        result = convert(model, target)
        assert {entry.domain: entry.version for entry in result.opset_import}[""] == target
        assert_same_outputs(result, model)
        if target == opset:
            nodes = [node.op_type for node in model.graph.node if node.op_type != "Constant"]
            assert [node.op_type for node in result.graph.node] == nodes


@pytest.mark.parametrize("size", [0, 2])
def test_a_real_zero_in_a_reshape_survives_opset_13(size, convert):
    model = parse(
        15,
        """g (float[n,3] x) => (float[3,n] y) <int64[2] swap = {1, 0}> {
            s = Shape(x) t = Gather(s, swap) y = Reshape<allowzero = 1>(x, t) }""",
    )
    assert_same_outputs(convert(model, 13), model, size)


@pytest.mark.parametrize("opset", [11, 21])
def test_a_loop_body_may_return_its_inputs_and_constants(opset, convert):
    text = """g () => (float[1] p, float[1] q, float[1] r, float[3,1] s, int64[3] t, float[3,1] u)
        <int64 n = {3}, bool yes = {1}, float[1] x = {5}, float[1] z = {6}, float[1] one = {1}> {
        p, q, r, s, t, u = Loop(n, yes, x, z, x) <body = b
            (int64 i, bool c, float[1] a, float[1] b, float[1] k)
            => (bool yes, float[1] b, float[1] a, float[1] one, float[1] z,
                int64 i, float[1] k) {}> }"""
    outputs = [output.ravel().tolist() for output in run(convert(parse(13, text), opset))]
    assert outputs == [[6], [5], [1], [6, 6, 6], [0, 1, 2], [5, 1, 1]]


@pytest.mark.parametrize("opset", [9, 21])
def test_a_scan_body_may_return_its_inputs_and_constants(opset, convert):
    text = """g () => (float[1] p, float[1] q, float[3,1] r, float[3,1] s)
        <float[1] x = {5}, float[3,1] z = {2, 3, 4}, float[1] one = {1}> {
        p, q, r, s = Scan(x, x, z) <num_scan_inputs = 1, body = b
            (float[1] a, float[1] b, float[1] e)
            => (float[1] e, float[1] one, float[1] a, float[1] x) {}> }"""
    outputs = [output.ravel().tolist() for output in run(convert(parse(16, text), opset))]
    assert outputs == [[4], [1], [5, 2, 3], [5, 5, 5]]


@pytest.mark.parametrize("share", range(4))
def test_backend_models_keep_their_nodes_and_interface(share, convert):
    """One test of each family; the operator suite imports them all."""
    paths = sorted(BACKEND_TESTS.glob("[ns]*/*/model.onnx"))
    families = {"_".join(path.parent.name.split("_")[:2]): path for path in reversed(paths)}
    assert len(families) > 150
    for path in list(families.values())[share::4]:
        model = onnx.load(path)
        result = convert(model)
        assert len(result.graph.node) <= len(model.graph.node), path
        assert result.graph.input == model.graph.input, path
        assert result.graph.output == model.graph.output, path


def test_operator_versions_are_those_of_libonnx():
    versions = defaultdict(list)
    for schema in onnx.defs.get_all_schemas_with_history():
        if not schema.domain:
            versions[schema.name].append(schema.since_version)
    listed = re.findall(
        r"TENON_OPERATOR\((.*)\)", (ROOT / "formats/onnx/operator_versions.inc").read_text()
    )
    assert listed == [
        ", ".join(map(str, [name, *sorted(versions[name])])) for name in sorted(versions)
    ]
    newest = f"kNewestOpset = {onnx.defs.onnx_opset_version()};"
    assert newest in (ROOT / "formats/onnx/standard.h").read_text()


def float_port(name, shape=(2,)):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def make_model(nodes, inputs, outputs, initializers=(), **graph_fields):
    graph = helper.make_graph(nodes, "g", inputs, outputs, initializers, **graph_fields)
    opsets = [("", 21), ("custom", 3), ("unused", 1)]
    return helper.make_model(
        graph, ir_version=10, opset_imports=[helper.make_opsetid(*entry) for entry in opsets]
    )


def test_what_tenon_does_not_know_comes_out_as_it_went_in(convert):
    def branch(name):
        node = helper.make_node("Neg", ["x"], [name])
        return helper.make_graph([node], name, [], [float_port(name)])

    tensor = numpy_helper.from_array(np.arange(2))
    tensor_type = helper.make_tensor_type_proto(TensorProto.FLOAT, ["?", -1])
    mystery = helper.make_node(
        "My.stery",
        ["x", "", "w", ""],
        ["table", "", "inner"],
        "node",
        "about the node",
        "custom",
        "overload",
        a=1,
        b=0.5,
        c=b"\xff\x00",
        d=[1, -2],
        e=[0.5],
        f=["p", ""],
        g=tensor,
        h=[tensor, tensor],
        i=helper.make_sparse_tensor(tensor, tensor, [5]),
        j=tensor_type,
        k=[tensor_type],
        m=branch("one"),
        n=[branch("two"), branch("three")],
    )
    last = helper.make_node("Last", ["inner"], ["y"], domain="custom")
    table = helper.make_map_type_proto(TensorProto.STRING, tensor_type)
    weights = numpy_helper.from_array(np.ones(2, np.float32), "w")
    model = make_model(
        [mystery, last],
        [float_port("x"), helper.make_sparse_tensor_value_info("s", TensorProto.FLOAT, [4])],
        [helper.make_value_info("table", table), helper.make_value_info("y", tensor_type)],
        [weights],
        value_info=[float_port("inner", ["odd"])],
    )
    model.graph.input[0].type.denotation = "IMAGE"
    graph = model.graph
    for part in model, graph, graph.node[0], graph.input[0], *graph.value_info, *graph.initializer:
        part.doc_string = "about it"
        part.metadata_props.add(key="key", value="value")
    assert convert(model) == model


def test_training_graphs_keep_the_initializers_that_only_they_read(convert):
    rate = numpy_helper.from_array(np.ones(2, np.float32), "rate")
    model = make_model(
        [helper.make_node("Neg", ["x"], ["y"])], [float_port("x")], [float_port("y")], [rate]
    )
    step = helper.make_graph([helper.make_node("Neg", ["rate"], ["z"])], "t", [], [float_port("z")])
    model.training_info.add().algorithm.CopyFrom(step)
    assert convert(model) == model


@pytest.mark.parametrize("dtype", sorted(set(TensorProto.DataType.values()) - {0}))
def test_tensors_of_every_type_keep_their_values(dtype, convert):
    values = [b"a", b"", b"\xc3\xa9"] if dtype == TensorProto.STRING else [1, 1, 0.5]
    tensor = helper.make_tensor(
        "w", dtype, [3], np.array(values, helper.tensor_dtype_to_np_dtype(dtype))
    )
    model = make_model([], [], [helper.make_tensor_value_info("w", dtype, [3])], [tensor])
    (written,) = convert(model).graph.initializer
    assert written.data_type == dtype
    assert numpy_helper.to_array(written).tolist() == numpy_helper.to_array(tensor).tolist()


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_a_sparse_constant_becomes_dense(indices, convert):
    values = numpy_helper.from_array(np.array([7, 8], np.float32))
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), [2, 3])
    node = helper.make_node("Constant", [], ["y"], sparse_value=sparse)
    (dense,) = run(convert(make_model([node], [], [float_port("y", [2, 3])])))
    assert dense.tolist() == [[0, 7, 0], [0, 0, 8]]


def test_constants_lie_in_the_innermost_graph_that_reads_them(convert):
    result = convert(
        parse(
            17,
            """g (bool c, float[1] x) => (float[1] y) <float[1] both = {1}, float[1] one = {2}> {
                y = If(c) <then_branch = t () => (float[1] a) { a = Sum(x, both, one) },
                           else_branch = e () => (float[1] a) { a = Sum(x, both) }> }""",
        )
    )
    graphs = [result.graph, *(attribute.g for attribute in result.graph.node[0].attribute)]
    assert [[tensor.name for tensor in g.initializer] for g in graphs] == [["both"], ["one"], []]


def test_overloads_are_told_apart_and_unreachable_functions_go(convert):
    function = (
        '<domain: "local", overload: "{0}", opset_import: ["": 18]> F (a) => (b) {{ b = {0}(a) }}'
    )
    text = image_graph("a = local.F:Abs(x) y = local.F:Neg(a)")
    model = parse(18, text + "".join(map(function.format, ["Abs", "Neg", "Exp"])))
    result = convert(model)
    assert list(result.functions) == list(model.functions[:2])
    assert_same_outputs(result, model)


def save_with_external_data(path, location):
    weights = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[2])
    weights.data_location = TensorProto.EXTERNAL
    weights.external_data.add(key="location", value=location)
    path.write_bytes(make_model([], [], [float_port("w")], [weights]).SerializeToString())


@pytest.mark.parametrize("location", ["../data", "inner/../../data", "{}/data", "link", "up/data"])
def test_external_data_outside_the_folder_is_refused(location, tmp_path):
    (tmp_path / "data").write_bytes(bytes(8))
    folder = tmp_path / "model"
    (folder / "inner").mkdir(parents=True)
    (folder / "link").symlink_to(tmp_path / "data")
    (folder / "up").symlink_to(tmp_path)
    save_with_external_data(folder / "m.onnx", location.format(tmp_path))
    done = opt(folder / "m.onnx", folder / "out.onnx")
    assert done.returncode == 1
    assert "(PermissionDenied)" in done.stderr
    assert not (folder / "out.onnx").exists()


def test_a_model_and_its_data_may_be_links_into_one_folder_of_blobs(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir()
    snapshot.mkdir()
    save_with_external_data(blobs / "1", "m.data")
    (blobs / "2").write_bytes(np.array([3, 4], np.float32).tobytes())
    (snapshot / "m.onnx").symlink_to("../blobs/1")
    (snapshot / "m.data").symlink_to("../blobs/2")
    assert opt(snapshot / "m.onnx", tmp_path / "out.onnx").returncode == 0
    assert run(onnx.load(tmp_path / "out.onnx"))[0].tolist() == [3, 4]
