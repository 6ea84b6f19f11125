"""Parts that run on ONNX Runtime, its providers and OpenVINO, and operators that only they have."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
import tenon as module
from onnx import TensorProto, helper

from tests.python.small_models import normal, parse, save

ENGINES = ["onnxruntime", "openvino"]
INSTALLED = {"VIRTUAL_ENV": sys.prefix}
LAYERS = """g (float[N,3,8,8] x) => (float[N,5] y) {
  c = Conv(x, kernel)
  r = Relu(c)
  f = Flatten(r)
  m = MatMul(f, weight)
  y = Tanh(m)
}"""
WEIGHTS = {"kernel": normal(4, 3, 3, 3), "weight": normal(144, 5) / 50}
IMAGES = {"x": normal(2, 3, 8, 8)}


@pytest.fixture
def layers(tmp_path):
    save(tmp_path / "m.onnx", LAYERS, **WEIGHTS)
    np.savez(tmp_path / "in.npz", **IMAGES)
    return tmp_path / "m.onnx"


def predictor(model, **settings):
    return module.create_predictor(model, **({"threads": 1} | settings))


def assert_close(outputs, expected):
    assert outputs.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_allclose(outputs[name], array, rtol=1e-5, atol=1e-5, strict=True)


def build(name, library):
    source = Path(__file__).parents[1] / "backends/engine/extensions" / f"{name}.cc"
    headers = Path(os.environ["TENON_DEVICE_HEADERS"]) / "include"
    flags = ["-std=c++20", "-shared", "-fPIC", "-isystem", headers]
    subprocess.run([os.environ["TENON_CXX"], *flags, source, "-o", library], check=True)
    return library


def with_ml(graph):
    model = parse(graph)
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 1))
    return model


def forest(labels):
    """One stump, then arithmetic of tenon's own, then scikit-learn's ZipMap."""
    named = "classlabels_strings" if isinstance(labels[0], str) else "classlabels_int64s"
    model = with_ml(f"""g (float[N,2] x) => (label, scores) {{
      label, p = ai.onnx.ml.TreeEnsembleClassifier<{named} = {json.dumps(labels)},
        nodes_treeids = [0, 0, 0], nodes_nodeids = [0, 1, 2], nodes_featureids = [1, 0, 0],
        nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF"], nodes_values = [0.0, 0.0, 0.0],
        nodes_truenodeids = [1, 0, 0], nodes_falsenodeids = [2, 0, 0], class_treeids = [0, 0, 0, 0],
        class_nodeids = [1, 1, 2, 2], class_ids = [0, 1, 1, 2],
        class_weights = [0.75, 0.25, 0.375, 0.625]>(x)
      squares = Mul(p, p)
      scores = ai.onnx.ml.ZipMap<{named} = {json.dumps(labels)}>(squares)
    }}""")
    key = TensorProto.STRING if isinstance(labels[0], str) else TensorProto.INT64
    entry = helper.make_map_type_proto(key, helper.make_tensor_type_proto(TensorProto.FLOAT, None))
    model.graph.output[0].type.CopyFrom(helper.make_tensor_type_proto(key, [None]))
    model.graph.output[1].type.CopyFrom(helper.make_sequence_type_proto(entry))
    return model


@pytest.mark.parametrize("engine", ENGINES)
def test_one_part_serves_every_size_in_float32(engine, layers, ort):
    run = predictor(layers, target=engine)
    feeds = [{"x": normal(batch, 3, 8, 8, seed=batch)} for batch in (1, 5, 2, 1, 7, 3, 4)]
    # Each result is still right once the later runs are done.
    for inputs, outputs in [(inputs, run.run(inputs)) for inputs in feeds]:
        assert_close(outputs, ort(layers, inputs))
    assert run.fallbacks == []


@pytest.mark.parametrize("engine", ENGINES)
def test_bench_shows_each_part_as_a_kernel_of_the_engine(engine, layers, tenon):
    flags = ["--target", engine, "--runs", 1, "--threads", 1, "--json", "--host", "r"]
    result = tenon("bench", layers, *flags, **INSTALLED)
    backends = [kernel["backend"] for kernel in json.loads(result.stdout)["kernels"]]
    assert backends == [engine, "cpu", engine]
    assert "Relu 'r' runs on the cpu backend: it is pinned to the host" in result.stderr


@pytest.mark.parametrize("engine", ENGINES)
def test_loops_and_sizes_that_only_the_engine_knows(engine, tmp_path, ort):
    save(
        tmp_path / "m.onnx",
        """g (float[N] x, int64 n) => (float[N] y, int64[1,K] where, float[N] same) {
          y = Loop(n, yes, x) <body = b (int64 i, bool go, float[N] v) => (bool on, float[N] w) {
            on = Identity(go)
            w = Add(v, x)
          }>
          positive = Relu(y)
          where = NonZero(positive)
          same = Identity(x)
        }""",
        yes=True,
    )
    run = predictor(tmp_path / "m.onnx", target=engine)
    for x in (normal(6), normal(9, seed=1), -np.ones(2, np.float32)):
        inputs = {"x": x, "n": np.array(3)}
        assert_close(run.run(inputs), ort(tmp_path / "m.onnx", inputs))


@pytest.mark.parametrize(
    ("engine", "node", "words"),
    [
        (
            "onnxruntime",
            "d = Cast<to = 11>(a) e = Asin(d) b = Cast<to = 1>(e)",
            "ONNX Runtime says",
        ),
        ("openvino", "e = Det(a) b = Mul(a, e)", "OpenVINO says"),
    ],
)
def test_a_node_that_the_engine_refuses_goes_back_to_tenon(engine, node, words, tmp_path):
    graph = f"g (float[2,2] x) => (float[2,2] y) {{ a = MatMul(x, w) {node} y = MatMul(b, w) }}"
    x, w = normal(2, 2) / 4, normal(2, 2, seed=1)
    save(tmp_path / "m.onnx", graph, w=w)
    run = predictor(tmp_path / "m.onnx", target=engine)
    b = np.arcsin(x @ w) if "Asin" in node else x @ w * np.linalg.det(x @ w)
    assert_close(run.run({"x": x}), {"y": b @ w})
    assert any(one.node == "e" and words in one.reason for one in run.fallbacks)


@pytest.mark.parametrize("name", ["INT2", "UINT2", "FLOAT8E8M0"])
def test_types_that_onnx_runtime_numbers_differently_cross_over(name):
    number = getattr(TensorProto, name)
    x = np.float32([1, 1, 1] if "INT" in name else [1, 2, 8]).astype(
        helper.tensor_dtype_to_np_dtype(number)
    )
    nodes = [
        helper.make_node("Cast", ["x"], ["wide"], to=TensorProto.FLOAT),
        helper.make_node("Cast", ["wide"], ["y"], to=number),
    ]
    ports = [[helper.make_tensor_value_info(port, number, [3])] for port in "xy"]
    opsets = [helper.make_opsetid("", 25)]
    model = helper.make_model(helper.make_graph(nodes, "g", *ports), opset_imports=opsets)
    y = predictor(model, target="onnxruntime", passes=["onnxruntime_subgraph_pass"]).run({"x": x})
    assert y["y"].dtype == x.dtype and y["y"].tobytes() == x.tobytes()


# OpenVINO itself gives other values for each of these but the last, whose output is a scalar.
HARD_FOR_OPENVINO = """attention_4d_with_past_and_present_qk_matmul_bias_3d_mask_causal dft_rfft
    lstm_with_peepholes maxpool_2d_ceil_output_size_reduce_by_one quantizelinear_uint16 tile
    nonmaxsuppression_iou_threshold_boundary reduce_max_empty_set roialign_mode_max
    resize_downsample_sizes_linear_antialias resize_upsample_sizes_nearest_not_larger
    resize_upsample_scales_cubic_A_n0p5_exclude_outside top_k_same_values matmul_1d_1d"""
HARD_FOR_ONNX_RUNTIME = """attention_4d_diff_heads_mask4d_padded_kv convinteger_with_padding dft
    attention_4d_with_past_and_present_qk_matmul_bias_3d_mask_causal dft_axis_opset19 dft_irfft"""


@pytest.mark.parametrize(
    ("engine", "case"),
    [("openvino", case) for case in HARD_FOR_OPENVINO.split()]
    + [("onnxruntime", case) for case in HARD_FOR_ONNX_RUNTIME.split()],
)
def test_the_target_passes_onnxs_test(engine, case):
    folder = Path(onnx.__file__).parent / f"backend/test/data/node/test_{case}"
    graph = onnx.load(folder / "model.onnx").graph

    def read(kind, ports):
        files = (folder / f"test_data_set_0/{kind}_{index}.pb" for index in range(len(ports)))
        arrays = (onnx.numpy_helper.to_array(onnx.load_tensor(file)) for file in files)
        return {port.name: array for port, array in zip(ports, arrays, strict=True)}

    outputs = predictor(folder / "model.onnx", target=engine).run(read("input", graph.input))
    assert_close(outputs, read("output", graph.output))


BIG = 2**27 + 1
# Each has the type of `a` and `b`, their values, the nodes, and NumPy's result.
INTEGER_CASES = {
    "grows": ("int64", [100_000, -3], [300_000, 7], "y = Mul(a, b)", np.multiply),
    "comes_back": (
        "int64",
        [100_000, 5],
        [300_007, 7],
        "p = Mul(a, a) q = Transpose(p) r = Mod(q, b) y = Neg(r)",
        lambda a, b: -(a * a % b),
    ),
    "from_floats": ("float", [3e9, 1], [0, 0], "y = Cast<to = 7>(a)", lambda a, _: np.int64(a)),
    "sizes_times_much": (
        "int64",
        [0, 0, 0],
        [0, 0, 0],
        "n = Size(a) k = Constant<value_int = 1000000000>() y = Mul(n, k)",
        lambda a, _: np.array(a.size * 10**9),
    ),
    "in_a_loop": (
        "int64",
        [1000, 2],
        [1000, 3],
        """n = Constant<value_int = 3>()
        y = Loop(n, "", a) <body = l (int64 i, bool go, int64[N] v) => (bool on, int64[N] w) {
          on = Identity(go) w = Mul(v, b) }>""",
        lambda a, b: a * b**3,
    ),
    "remainder": ("int32", [BIG, BIG + 2], [7, 10], "y = Mod(a, b)", np.mod),
    "maximum": ("int64", [BIG, 1], [0, 0], "y = ReduceMax(a)", lambda a, _: a.max(keepdims=True)),
    "wraps": ("uint8", [200, 3], [100, 5], "y = Add(a, b)", np.add),
}


@pytest.mark.parametrize("case", INTEGER_CASES)
def test_integers_are_exact_on_openvino(case):
    kind, a, b, nodes, oracle = INTEGER_CASES[case]
    a, b = (np.array(values, kind.replace("float", "float32")) for values in (a, b))
    run = predictor(parse(f"g ({kind}[N] a, {kind}[N] b) => (y) {{ {nodes} }}"), target="openvino")
    np.testing.assert_array_equal(run.run({"a": a, "b": b})["y"], oracle(a, b), strict=True)
    # Arithmetic on sizes is done while a run is planned, and so is no fallback.
    assert "Size" in nodes or any("OpenVINO" in one.reason for one in run.fallbacks)


def test_indices_and_arithmetic_on_sizes_stay_with_openvino(ort):
    model = parse(
        """g (int64[N] ids, bool[N] mask) => (float[N,4] y, int64[N] z) {
          y = Gather(table, ids)
          n = Size(ids)
          steps = Range(zero, n, one)
          later = Add(steps, n)
          half = Div(later, two)
          bits = Cast<to = 7>(mask)
          z = Mul(half, bits)
        }""",
        table=normal(9, 4),
        zero=np.int64(0),
        one=np.int64(1),
        two=np.int64(2),
    )
    inputs = {"ids": np.array([8, 0, 3]), "mask": np.array([True, False, True])}
    run = predictor(model, target="openvino")
    assert_close(run.run(inputs), ort(model, inputs))
    assert run.fallbacks == []


def levels(*shape):
    return np.random.default_rng(0).integers(1, 9, shape, np.uint8)


def halves(*values):
    return np.float16(values)


HEADS = normal(1, 2, 3, 4)
# An engine compiles each of these, and then fails or gives other values. Operands in capitals are
# constants, and a size of 0 is free.
FORMS = [
    ("onnxruntime", "y = Attention(a, a, a, m)", {"a": HEADS, "m": normal(1, 3)}),
    ("onnxruntime", "y = Attention(a, a, a, m)", {"a": HEADS, "m": normal(3, 2)}),
    ("onnxruntime", "y = MatMulInteger(a, a, z)", {"a": levels(3, 3), "z": levels(3)}),
    (
        "onnxruntime",
        'y = Conv<auto_pad = "SAME_UPPER", dilations = [2, 2]>(a, w)',
        {"a": HEADS, "w": normal(1, 2, 2, 2)},
    ),
    ("onnxruntime", "y = MaxPool<kernel_shape = [1, 2, 1, 2]>(a)", {"a": normal(1, 1, 2, 2, 2, 2)}),
    ("onnxruntime", "y = LRN<size = 3>(a)", {"a": normal(1, 4, 3)}),
    ("onnxruntime", "y = GridSample(a, p)", {"a": normal(1, 1, 4), "p": normal(1, 3, 1)}),
    ("onnxruntime", 'y = Pad<mode = "reflect">(a, P)', {"a": normal(3), "P": np.array([4, 1])}),
    ("onnxruntime", "y = DFT(a)", {"a": normal(1, 100, 1)}),
    (
        "onnxruntime",
        'r = Resize(a, "", K) s = Shape(r) y = Reshape(r, s)',
        {"a": normal(10), "K": np.float32([0.7])},
    ),
    (
        "onnxruntime",
        "c = Conv(a, W) y = Mul(c, K)",
        {"a": halves([[0.004]]), "W": halves([[512]]), "K": np.float16(256)},
    ),
    ("openvino", "b = Mul(a, K) y = Mul(b, K)", {"a": halves(0.004), "K": np.float16(512)}),
    ("openvino", "h = Cast<to = 10>(a) y = Cast<to = 1>(h)", {"a": np.float32([4097.25])}),
    ("openvino", "y = Attention(a, a, a, m)", {"a": HEADS, "m": normal(3, 1)}),
    ("openvino", "y = InstanceNormalization(a, s, s)", {"a": normal(2, 3), "s": normal(3)}),
    ("openvino", "y = Concat<axis = 0>(e, a)", {"a": normal(3, 4), "e": normal(0, 0)}),
    ("openvino", "y = Unique(e)", {"e": normal(0)}),
]


@pytest.mark.parametrize(("engine", "nodes", "operands"), FORMS, ids=[form[1] for form in FORMS])
def test_a_form_that_the_engine_gets_wrong_stays_with_tenon(engine, nodes, operands):
    constants = {name: array for name, array in operands.items() if name.isupper()}
    inputs = {name: array for name, array in operands.items() if name.islower()}
    model = parse(f"g () => (y) {{ {nodes} }}", **constants)
    model.opset_import[0].version = 24
    for name, array in inputs.items():
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        sizes = [size or None for size in array.shape]
        model.graph.input.append(helper.make_tensor_value_info(name, kind, sizes))
    run = predictor(model, target=engine)
    assert_close(run.run(inputs), predictor(model, target="reference").run(inputs))
    assert any(one.reason.endswith("wrong") for one in run.fallbacks)


def test_an_error_names_the_part_and_its_source_nodes(tmp_path):
    save(
        tmp_path / "m.onnx",
        "g (float[3] x, int64[1] i) => (float[1] y) { picked = Gather(x, i) y = Neg(picked) }",
    )
    inputs = {"x": normal(3), "i": np.array([2**40])}
    with pytest.raises(module.Error, match="part 'onnxruntime_0', of the nodes 'picked', 'y': "):
        predictor(tmp_path / "m.onnx", target="onnxruntime").run(inputs)
    with pytest.raises(module.Error, match="part 'openvino_0', .* integers in 32 bits"):
        predictor(tmp_path / "m.onnx", target="openvino").run(inputs)


def test_check_says_what_openvino_is_not_given(tenon, tmp_path):
    save(tmp_path / "m.onnx", "g (double[3] x) => (double[3] y) { y = Neg(x) }")
    said = tenon("check", "m.onnx", "--target", "openvino", status=None).stdout
    assert "1 unsupported" in said and "float64" in said


def test_a_form_of_a_known_operator_that_tenon_lacks_runs_on_onnx_runtime(ort):
    model = parse(
        """g (float[1,3,16] x) => (float[1,3,16] y, float[1,2,3,3] scores) {
          y, keys, values, scores = com.microsoft.GroupQueryAttention<
            num_heads = 2, kv_num_heads = 2, qk_output = 2>(x, x, x, "", "", last, total)
        }""",
        last=np.int32([2]),
        total=np.int32(3),
    )
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    inputs, run = {"x": normal(1, 3, 16)}, predictor(model)
    assert_close(run.run(inputs), ort(model, inputs))
    assert [one.backend for one in run.fallbacks] == ["onnxruntime"]


def test_a_bad_option_is_an_error_and_no_fallback(layers):
    with pytest.raises(module.Error, match="part 'openvino_0'.*NO_SUCH_PROPERTY"):
        predictor(layers, target="openvino", engine_option={"NO_SUCH_PROPERTY": 1})
    with pytest.raises(module.Error, match="there is no engine 'opnvino'"):
        predictor(layers, target="tensorrt", engine="opnvino")


@pytest.mark.parametrize("engine", ENGINES)
def test_the_cache_is_keyed_by_the_weights_and_survives_damage(engine, layers, tmp_path, ort):
    def cached_files():
        run = predictor(layers, target=engine, engine_cache=tmp_path / "cache")
        assert_close(run.run(IMAGES), ort(layers, IMAGES))
        files = (path for path in (tmp_path / "cache").rglob("*") if path.is_file())
        return {path: path.stat().st_mtime_ns for path in files}

    first = cached_files()
    assert first and cached_files() == first
    for path in first:
        path.write_bytes(b"damaged")
    assert cached_files().keys() == first.keys()
    # The files keep their sizes and still parse, but some weights are others.
    weight = WEIGHTS["weight"]
    changed = [path for path in first if weight[7].tobytes() in path.read_bytes()]
    for path in changed:
        path.write_bytes(path.read_bytes().replace(weight[7].tobytes(), (weight[7] + 1).tobytes()))
    assert changed and cached_files().keys() == first.keys()
    save(layers, LAYERS, **{name: -weight for name, weight in WEIGHTS.items()})
    assert cached_files().keys() > first.keys()


@pytest.mark.parametrize("engine", ENGINES)
def test_threads_share_a_part(engine, layers, ort):
    first = predictor(layers, target=engine)
    feeds = [{"x": normal(1 + seed % 3, 3, 8, 8, seed=seed)} for seed in range(12)]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda inputs: first.clone().run(inputs), feeds))
    for inputs, outputs in zip(feeds, results, strict=True):
        assert_close(outputs, ort(layers, inputs))


def test_a_forked_child_runs_on_onnx_runtime_and_is_refused_by_openvino(layers):
    script = f"""
import os, numpy as np, tenon
inputs = {{"x": np.ones((64, 3, 8, 8), np.float32)}}
ours, theirs = (tenon.create_predictor("{layers}", target=name, threads=2) for name in {ENGINES})
expected = ours.run(inputs)["y"]
held = theirs.run(inputs)
if os.fork() == 0:
    print(np.array_equal(ours.run(inputs)["y"], expected))
    try:
        theirs.run(inputs)
    except tenon.Error as error:
        print(error)
    del ours, theirs, held
    print("done", flush=True)
    os._exit(0)
os.wait()
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60).stdout
    assert output.startswith(b"True") and b"was forked" in output and output.endswith(b"done\n")


def test_a_profiles_parts_run_on_the_engine_that_is_named(layers, tenon, tmp_path, ort):
    run = [
        "run",
        layers,
        "--data",
        "in.npz",
        "-o",
        "out.npz",
        "--threads",
        1,
        "--target",
        "migraphx",
    ]
    assert "simulated" not in tenon(*run, "--engine", "onnxruntime", **INSTALLED).stdout
    assert_close(dict(np.load(tmp_path / "out.npz")), ort(layers, IMAGES))
    by_default = tenon(*run, **INSTALLED)
    assert "simulated" in by_default.stdout and "onnxruntime-migraphx" in by_default.stderr
    assert tenon(*run, "--engine", "simulated").stderr == ""
    refusal = tenon(*run, "--engine", "migraphx", status=1, **INSTALLED).stderr
    assert "(Unavailable)" in refusal and "onnxruntime-migraphx" in refusal


def test_a_plugin_provider_gets_its_options_and_its_refusals_are_said(layers, tenon, tmp_path, ort):
    plugin = build("idle_provider", tmp_path / "libidle.so")
    pipeline = {
        "target": "onnxruntime",
        "engine": str(plugin),
        "engine_option": {"greeting": "Hi!"},
    }
    (tmp_path / "p.json").write_text(json.dumps(pipeline))
    flags = ["--data", "in.npz", "-o", "out.npz", "--pipeline", "p.json", "--threads", 1]
    said = tenon("run", layers, *flags, **INSTALLED).stderr
    assert "Hi!" in said and "Conv 'c' runs on the onnxruntime backend" in said
    assert_close(dict(np.load(tmp_path / "out.npz")), ort(layers, IMAGES))


@pytest.mark.parametrize("engine", ENGINES)
def test_conda_prefix_alone_finds_the_engine(engine, layers, tenon):
    run = ["run", layers, "--data", "in.npz", "--target", engine, "--threads", 1]
    assert tenon(*run, CONDA_PREFIX=sys.prefix).stderr == ""


def test_a_missing_or_old_engine_says_what_to_install(layers, tenon, tmp_path):
    for engine in ENGINES:
        said = tenon("run", layers, "--data", "in.npz", "--target", engine, status=1).stderr
        assert "(Unavailable)" in said and f"pip install --upgrade {engine}" in said
        tenon("opt", layers, "--target", engine, "-o", "small.onnx")
    build("old_runtime", tmp_path / "libonnxruntime.so.1.12.1")
    run = ["run", layers, "--data", "in.npz", "--target", "onnxruntime", "--threads", 1]
    said = tenon(*run, status=1, LD_LIBRARY_PATH=str(tmp_path)).stderr
    assert "(Unavailable)" in said and "1.12.1, and 1.17 or later is needed" in said
    tenon(*run, LD_LIBRARY_PATH=str(tmp_path), **INSTALLED)


@pytest.mark.parametrize("target", ["cpu", *ENGINES])
@pytest.mark.parametrize("labels", [[9, 4, 5], ["elm", "érable", "ash"]])
def test_a_tree_ensemble_runs_and_is_reported(target, labels, tmp_path, ort):
    onnx.save(forest(labels), tmp_path / "m.onnx")
    inputs = {"x": normal(6, 2)}
    run = predictor(tmp_path / "m.onnx", target=target)
    outputs, expected = run.run(inputs), ort(tmp_path / "m.onnx", inputs)
    assert outputs["label"].tolist() == expected["label"].tolist()
    rows = [dict(zip(outputs["scores.keys"], row, strict=True)) for row in outputs["scores"]]
    assert rows == expected["scores"]
    reported = {one.op for one in run.fallbacks if one.backend == "onnxruntime"}
    lacked = {"ai.onnx.ml.TreeEnsembleClassifier", "ai.onnx.ml.ZipMap"}
    assert reported == (set() if target == "onnxruntime" else lacked)


def test_a_cast_between_two_operators_that_tenon_lacks_shares_their_session(tenon, tmp_path):
    model = with_ml("""g (float[N,2] x) => (int64[N,2] whole, float[N,2] y) {
      scaled = ai.onnx.ml.Scaler<scale = [2.0, 3.0], offset = [0.0, 0.0]>(x)
      whole = Cast<to = 7>(scaled)
      y = ai.onnx.ml.Binarizer<threshold = 4.0>(scaled)
    }""")
    onnx.save(model, tmp_path / "m.onnx")
    np.savez(tmp_path / "in.npz", x=np.float32([[1.75, 1.5]]))
    bench = ("bench", "m.onnx", "--data", "in.npz", "--runs", "1", "-o", "out.npz", "--json")
    said = json.loads(tenon(*bench, **INSTALLED).stdout)
    assert [kernel["backend"] for kernel in said["kernels"]] == ["onnxruntime"]
    outputs = np.load(tmp_path / "out.npz")
    assert outputs["whole"].tolist() == [[3, 4]] and outputs["y"].tolist() == [[0, 1]]


def test_strings_and_maps_are_fed_from_a_file(tenon, tmp_path, ort):
    model = with_ml("""g (string[N] words, counts) => (string[M] twice, float[1,2] vector) {
      upper = StringNormalizer<case_change_action = "NONE", is_case_sensitive = 1>(words)
      twice = Concat<axis = 0>(upper, words)
      vector = ai.onnx.ml.DictVectorizer<int64_vocabulary = [7, 3]>(counts)
    }""")
    floats = helper.make_tensor_type_proto(TensorProto.FLOAT, None)
    model.graph.input[1].type.CopyFrom(helper.make_map_type_proto(TensorProto.INT64, floats))
    onnx.save(model, tmp_path / "m.onnx")
    counts = {"counts": np.float32([1.5, 2.5]), "counts.keys": np.array([3, 7])}
    np.savez(tmp_path / "in.npz", words=np.array(["naïve", "", "x"]), **counts)
    run = ["run", "m.onnx", "--data", "in.npz", "-o", "out.npz", "--threads", 1]
    assert "(Unavailable)" in tenon(*run, status=1).stderr
    tenon(*run, **INSTALLED)
    outputs = np.load(tmp_path / "out.npz")
    assert outputs["twice"].tolist() == ["naïve", "", "x"] * 2
    assert outputs["vector"].tolist() == [[2.5, 1.5]]


def test_a_custom_operator_runs_from_its_library_even_in_a_branch(tmp_path):
    save(
        tmp_path / "m.onnx",
        """g (float[N] x, bool c) => (float[N] y) {
          a = my.Twice(x)
          b = Relu(a)
          y = If(c) <then_branch = t () => (float[N] p) { p = my.Twice(b) },
                     else_branch = e () => (float[N] q) { q = Neg(b) }>
        }""",
    )
    with pytest.raises(module.Error, match=r"(?s)no kernel for my.Twice.*--op-library"):
        predictor(tmp_path / "m.onnx")
    library = build("custom_operators", tmp_path / "libtwice.so")
    x = normal(5)
    for target in ["cpu", *ENGINES]:
        run = predictor(tmp_path / "m.onnx", target=target, op_library=[library])
        assert_close(run.run({"x": x, "c": np.array(True)}), {"y": 4 * np.maximum(x, 0)})
        assert_close(run.run({"x": x, "c": np.array(False)}), {"y": -2 * np.maximum(x, 0)})
    with pytest.raises(module.Error, match="is no library of custom operators"):
        predictor(tmp_path / "m.onnx", op_library=[tmp_path / "m.onnx"])
