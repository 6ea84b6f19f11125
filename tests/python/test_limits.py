"""The limits of docs/limits.md, and what a full disk, an interrupt or a lack of memory leaves."""

import io
import json
import os
import resource
import signal
import struct
import subprocess
import zipfile

import numpy as np
import onnx
import pytest

from tests.python import paddle_files
from tests.python.caffe_files import layer
from tests.python.small_models import normal, parse, save

HEAD = '<ir_version: 10, opset_import: ["": 21, "local": 1]>\n'
NEGATE = "g (float[2] x) => (float[2] y) { y = Neg(x) }"


def limited(tenon, limits, *arguments):
    """Runs the command under a dict of resource limits. A file past its limit is a full disk."""

    def apply():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        for kind, amount in limits.items():
            resource.setrlimit(kind, (amount, amount))

    command = [tenon.binary, *map(str, arguments)]
    return subprocess.run(
        command, cwd=tenon.folder, capture_output=True, text=True, preexec_fn=apply
    )


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def functions(count, body, calls=1):
    """The graph calls the last of `count` functions, each of which has `body` on the one before."""
    nodes = " ".join(f"y{i} = local.F{count}(x)" for i in range(calls))
    text = HEAD + f"g (float[2] x) => (float[2] y0) {{ {nodes} }}"
    for i in range(count + 1):
        steps = body.format(f"local.F{i - 1}") if i else "w = Neg(v)"
        text += (
            f'<domain: "local", opset_import: ["": 21, "local": 1]> F{i} (v) => (w) {{ {steps} }}'
        )
    return text


def nested_ifs(depth, name="y"):
    text = f'"{name}" = If(c) <then_branch = g () => (float y) {{ ' * depth
    return HEAD + "g (bool c) => (float y) {" + text + "}>" * depth + "}"


def nested_graphs(depth):
    """In the wire format, since protobuf itself stops at 100."""
    field = paddle_files.field
    graph = b""
    for _ in range(depth):
        graph = field(
            1, field(4, "If") + field(5, field(1, "then_branch") + field(6, graph) + field(20, 5))
        )
    return field(1, 8) + field(8, field(2, 17)) + field(7, graph)


def with_sparse(count, size):
    model = parse(
        "g (float[1] x) => (y) { y = Sum(x, " + ", ".join(f"s{i}" for i in range(count)) + ") }"
    )
    for i in range(count):
        values = onnx.numpy_helper.from_array(np.float32([1]), f"s{i}")
        indices = onnx.numpy_helper.from_array(np.int64([0]))
        model.graph.sparse_initializer.append(
            onnx.helper.make_sparse_tensor(values, indices, [size])
        )
    return model.SerializeToString()


def with_hollow_weight():
    model = parse("g (float[1] x) => (y) { y = Add(x, w) }")
    model.graph.initializer.add(name="w", data_type=1, dims=[10**6, 10**6], raw_data=bytes(4))
    return model.SerializeToString()


def caffe(shape, *layers):
    return f'input: "x" input_shape {{ dim: {shape} }}\n' + "".join(layers)


GATHERS = " ".join(f"a{i + 1} = Gather(a{i}, a{i})" for i in range(40))
BILINEAR = (
    'convolution_param { num_output: 1 kernel_size: 20000 weight_filler { type: "bilinear" } }'
)
MODELS = {
    "graphs.onnx": (nested_graphs(200), "(ResourceExhausted)|graphs nest more than 128"),
    "brackets.onnxtxt": (nested_ifs(20000), "(ResourceExhausted)|brackets nest more than 400"),
    "quoted.onnxtxt": (nested_ifs(20000, "))"), "(ResourceExhausted)|brackets nest more than 400"),
    "rank.onnxtxt": (
        HEAD + f"g (float{[1] * 65} x) => (y) {{ y = Neg(x) }}",
        "(ResourceExhausted)|65 axes",
    ),
    "doubling.onnxtxt": (
        HEAD + f"g (int64[1,1] a0) => (a40) {{ {GATHERS} }}",
        "(ResourceExhausted)|65 axes",
    ),
    "calls.onnxtxt": (functions(101, "w = {}(v)"), "(ResourceExhausted)|calls nest more than 100"),
    "cycle.onnxtxt": (functions(1, "w = local.F1(v)"), "(InvalidArgument)|calls itself"),
    "growth.onnxtxt": (
        functions(14, "t = {0}(v) w = {0}(t)", calls=100),
        "(ResourceExhausted)|expand to more than 250000",
    ),
    "hollow.onnx": (with_hollow_weight(), "(InvalidArgument)|it holds 4 bytes"),
    "sparse.onnx": (with_sparse(1, 10**12), "(ResourceExhausted)|sparse tensors"),
    "many_sparse.onnx": (with_sparse(100, 10**8), "(ResourceExhausted)|sparse tensors"),
    "rank.pdmodel": (
        paddle_files.program(paddle_files.variable("w", [1] * 17)),
        "(ResourceExhausted)|17 axes",
    ),
    "nested.prototxt": ("a { " * 20000, "(InvalidArgument)|recursion limit of 32"),
    "blob.prototxt": (caffe([10**5, 10**5], layer("ReLU")), "(ResourceExhausted)|2^31 - 1"),
    "axes.prototxt": (caffe([1] * 33, layer("ReLU")), "(ResourceExhausted)|32 axes"),
    "filler.prototxt": (
        caffe([1, 1, 1, 1], layer("Deconvolution", BILINEAR)),
        "(ResourceExhausted)|fillers make at most",
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_past_a_limit_is_refused(tenon, name):
    data, expected = MODELS[name]
    (tenon.folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    message = tenon("opt", name, "-o", "out.onnx", status=1).stderr
    assert all(part in message for part in expected.split("|")), message[:2000]


def test_the_highest_rank_is_accepted(tenon):
    save(tenon.folder / "m.onnx", f"g (float{[1] * 64} x) => (y) {{ y = Neg(x) }}")
    assert tenon.json("opt", "m.onnx", "-o", "out.onnx")["nodes_after"] == 1


def nested_groups(depth):
    return {"repeat": [nested_groups(depth - 1)], "max": 1000} if depth else "fc_fuse_pass"


def rule(body):
    return {
        "rules": [
            {
                "name": "my_pass",
                "match": f"(x) => (y) {{ {body} }}",
                "replace": "(x) => (y) { y = Neg(x) }",
            }
        ]
    }


@pytest.mark.parametrize(
    ("pipeline", "expected"),
    [
        ({"passes": [nested_groups(40)]}, "nests more than 64"),
        ({"passes": [nested_groups(3)]}, "more than 1000000 rounds"),
        (rule("y = Abs(x)" + " " * 40000), "longer than 32768"),
        (rule("y = If(x) <then_branch = g () => (y) { " * 500), "brackets nest"),
    ],
)
def test_a_pipeline_past_a_limit_is_refused(tenon, pipeline, expected):
    save(tenon.folder / "m.onnx", NEGATE)
    (tenon.folder / "p.json").write_text(json.dumps(pipeline))
    message = tenon("opt", "m.onnx", "-o", "out.onnx", "--pipeline", "p.json", status=1).stderr
    assert message.startswith("(ResourceExhausted)") and expected in message


def archive(shape, stated_size=None):
    """Eight bytes under an .npy header of `shape`. The directory may misstate the entry's size."""
    entry, packed = io.BytesIO(), io.BytesIO()
    np.lib.format.write_array_header_1_0(
        entry, {"descr": "<f4", "fortran_order": False, "shape": shape}
    )
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("x.npy", entry.getvalue() + bytes(8))
    data = bytearray(packed.getvalue())
    if stated_size:
        struct.pack_into("<I", data, data.index(b"PK\1\2") + 24, stated_size)
    return data


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (archive((10**6, 10**6)), "(InvalidArgument)|cut short"),
        (archive((1,) * 65), "(ResourceExhausted)|65 axes"),
        (archive((2,), stated_size=3 * 10**9), "(ResourceExhausted)|unpacks to over 2.0 GB"),
        (archive((2,), stated_size=10), "(InvalidArgument)|array 'x'"),
    ],
    ids=["hollow", "rank", "size", "understated"],
)
def test_an_archive_past_a_limit_is_refused(tenon, data, expected):
    save(tenon.folder / "m.onnx", NEGATE)
    (tenon.folder / "in.npz").write_bytes(data)
    message = tenon("run", "m.onnx", "--data", "in.npz", "-o", "out.npz", status=1).stderr
    assert all(part in message for part in expected.split("|")), message


def looping(step):
    return f"""seed = ConstantOfShape(square)
        c = Loop(trips, go, seed) <
          body = b (int64 i, bool on, float[400,400] v) => (bool more, next) {{
            more = Identity(on)  next = {step} }}>"""


@pytest.mark.parametrize(
    ("kept", "nodes"),
    [
        ("ConstantOfShape", "c = ConstantOfShape(vast)"),
        ("Expand", "c = Expand(one, vast)"),
        ("Range", "c = Range(one, far, one)"),
        ("MatMul", "m = ConstantOfShape(large) c = MatMul(m, m)"),
        ("Loop", looping("Add(v, one)")),
        ("Loop", looping("MatMul(v, v)")),
    ],
    ids=["fill", "expand", "range", "product", "loop_of_sums", "loop_of_products"],
)
def test_what_costs_too_much_is_not_folded(tenon, kept, nodes):
    constants = {"vast": [10**6] * 2, "large": [3000] * 2, "square": [400] * 2, "trips": 5000}
    graph = f"g (float x) => (y) {{ {nodes} r = ReduceSum(c) y = Add(x, r) }}"
    save(
        tenon.folder / "m.onnx",
        graph,
        one=np.float32(1),
        far=np.float32(1e15),
        go=True,
        **constants,
    )
    tenon("opt", "m.onnx", "-o", "out.onnx", "--passes", "constant_folding_pass")
    assert kept in [node.op_type for node in onnx.load(tenon.folder / "out.onnx").graph.node]


def test_huge_inputs_are_not_made_up(tenon):
    save(tenon.folder / "m.onnx", "g (float[100000,30000] x) => (y) { y = Neg(x) }")
    message = tenon("opt", "m.onnx", "-o", "out.onnx", "--verify", status=1).stderr
    assert "more than 268435456 elements" in message and "--data" in message


@pytest.mark.unsanitized
def test_a_lack_of_memory_has_its_category(tenon):
    graph = "g (int64[1] x) => (y) { c = ConstantOfShape(x) y = CumSum(c, axis) }"
    save(tenon.folder / "m.onnx", graph, axis=0)
    np.savez(tenon.folder / "in.npz", x=[10**9])
    arguments = ("run", "m.onnx", "--data", "in.npz", "-o", "out.npz", "--threads", 1)
    result = limited(tenon, {resource.RLIMIT_AS: 2 * 10**9}, *arguments)
    assert result.returncode == 1 and result.stderr.startswith("(ResourceExhausted)")


@pytest.mark.parametrize(
    ("command", "doc_bytes"),
    [
        ("opt m.onnx -o out.onnx", 0),
        ("opt m.onnx -o out.onnx --external-data", 0),
        # The data fits on the disk, and all but the end of the model.
        ("opt m.onnx -o out.onnx --external-data", 40000),
        ("run m.onnx --data in.npz -o out.npz", 0),
    ],
)
def test_a_full_disk_leaves_the_earlier_output(tenon, command, doc_bytes):
    def write_model(seed):
        model = parse("g (float[1] x) => (y) { y = Mul(x, w) }", w=normal(5000, seed=seed))
        model.doc_string = "d" * doc_bytes
        onnx.save(model, tenon.folder / "m.onnx")

    np.savez(tenon.folder / "in.npz", x=np.float32([2]))
    write_model(0)
    tenon(*command.split())
    write_model(1)
    before = contents(tenon.folder)
    room = max(len(data) for name, data in before.items() if name.startswith("out")) - 1
    result = limited(tenon, {resource.RLIMIT_FSIZE: room}, *command.split())
    assert result.returncode == 1 and result.stderr.startswith("(ResourceExhausted) cannot write")
    assert contents(tenon.folder) == before


def test_an_interrupt_leaves_the_earlier_output(tenon):
    try:
        os.close(os.open(tenon.folder, os.O_TMPFILE | os.O_WRONLY))
    except OSError:
        pytest.skip("the file system has no unnamed files")
    save(tenon.folder / "m.onnx", "g (float[1] x) => (y) { y = Mul(x, w) }", w=normal(10**6))
    (tenon.folder / "out.onnx").write_text("earlier")
    before = contents(tenon.folder)
    # With a pipe for its data, the command waits with the model written and not yet in place.
    pipe = tenon.folder / "out.onnx.data"
    os.mkfifo(pipe)
    command = [tenon.binary, "opt", "m.onnx", "-o", "out.onnx", "--external-data"]
    with subprocess.Popen(command, cwd=tenon.folder) as process, open(pipe, "rb") as data:
        data.read(1)
        process.terminate()
        assert process.wait() == -signal.SIGTERM
    pipe.unlink()
    assert contents(tenon.folder) == before
