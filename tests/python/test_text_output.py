"""`opt -o OUT.onnxtxt` reads back, in tenon and in ONNX's own parser."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.python.small_models import normal, parse, save

NAMES = ["/a/b.0", "17", "float", "nan", 'say "hi" \\ #', "卷积", "two\nlines"]
BITS = {"BOOL": 8, "FLOAT": 32, "DOUBLE": 64, "COMPLEX64": 64, "COMPLEX128": 128}
BITS |= {f"{u}INT{n}": n for u in ("", "U") for n in (2, 4, 8, 16, 32, 64)}
BITS |= {"FLOAT16": 16, "BFLOAT16": 16, "FLOAT4E2M1": 4}
BITS |= {f"FLOAT8{kind}": 8 for kind in ("E4M3FN", "E4M3FNUZ", "E5M2", "E5M2FNUZ", "E8M0")}


def save_constants(path, tensors):
    nodes = [helper.make_node("Identity", [t.name], [t.name + ":0"], t.name) for t in tensors]
    ports = [helper.make_tensor_value_info(t.name + ":0", t.data_type, t.dims) for t in tensors]
    graph = helper.make_graph(nodes, "a graph", [], ports, tensors)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 25)]), path)


def through_text(tenon, *flags):
    """The text as ONNX parses it, once tenon is seen to make the same file from it."""
    tenon("opt", "m.onnx", "-o", "t.onnxtxt", "--no-passes", *flags)
    tenon("opt", "m.onnx", "-o", "direct.onnx", "--no-passes")
    tenon("opt", "t.onnxtxt", "-o", "back.onnx", "--no-passes")
    assert tenon("diff", "direct.onnx", "back.onnx").returncode == 0
    return onnx.parser.parse_model((tenon.folder / "t.onnxtxt").read_text())


def test_every_element_type_and_name_is_exact(tenon):
    random = np.random.default_rng(0)
    tensors = []
    for kind, bits in BITS.items():
        data = random.integers(0, 2 if kind == "BOOL" else 256, 5 * bits, np.uint8)
        if kind in ("FLOAT", "DOUBLE", "COMPLEX64", "COMPLEX128"):
            data[3::4] &= 0xBF  # No NaN, whose payload is lost.
        tensors.append(
            helper.make_tensor(kind, getattr(TensorProto, kind), [40], bytes(data), True)
        )
    for dtype in (np.float32, np.float64):
        limits = np.finfo(dtype)
        edges = [-0.0, np.inf, -np.inf, np.nan, limits.max, limits.tiny, -limits.tiny / 3, 0.1]
        edges = np.array([*edges, limits.smallest_subnormal], dtype)
        tensors.append(numpy_helper.from_array(edges, f"edges of {dtype.__name__}"))
    tensors += [numpy_helper.from_array(np.float32(i), name) for i, name in enumerate(NAMES)]
    tensors.append(numpy_helper.from_array(np.zeros((0, 2), np.int64), "empty"))
    tensors.append(numpy_helper.from_array(np.array(NAMES, object), "strings"))
    save_constants(tenon.folder / "m.onnx", tensors)

    parsed = through_text(tenon)
    assert [node.name for node in parsed.graph.node] == [t.name for t in tensors]
    found = {t.name: numpy_helper.to_array(t) for t in parsed.graph.initializer}
    for tensor in tensors:
        wanted, got = numpy_helper.to_array(tensor), found[tensor.name]
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        same = (got == wanted).all() if got.dtype == object else got.tobytes() == wanted.tobytes()
        assert same, tensor.name


def test_branches_functions_and_external_data(tenon, ort):
    model = parse(
        """g (float["a b",64] x, bool c) => (float[?,64] y) {
          m = MatMul(x, w)
          y = If(c) <then_branch = t () => (float[] a) { a = my.Leak<slope = 0.123456789>(m) },
                     else_branch = e () => (float[] b) { b = Clip(m, , top) }> }
        <domain: "my", opset_import: ["": 17]>
        Leak <slope> (v) => (r) { r = LeakyRelu<alpha: float = @slope>(v) }""",
        w=normal(64, 64),
        top=np.float32(1),
    )
    model.graph.node[1].attribute[0].g.name = "torch-jit.1"
    onnx.save(model, tenon.folder / "m.onnx")
    parsed = through_text(tenon)
    for taken in (True, False):
        feed = {"x": normal(3, 64), "c": np.array(taken)}
        np.testing.assert_array_equal(ort(parsed, feed)["y"], ort(model, feed)["y"])
    through_text(tenon, "--external-data")
    assert (tenon.folder / "t.onnxtxt").stat().st_size < 2000


@pytest.mark.parametrize(
    ("attributes", "named"),
    [
        ({"blob": b"a\0b"}, "attribute 'blob'"),
        ({"a-b": 1}, "'a-b'"),
        ({"many": [numpy_helper.from_array(normal(1))]}, "type tensors"),
    ],
)
def test_what_the_syntax_lacks_is_refused_by_name(tenon, attributes, named):
    model = save(tenon.folder / "m.onnx", "g (float[2] x) => (float[2] y) { y = my.Op(x) }")
    model.graph.node[0].attribute.extend(helper.make_attribute(*a) for a in attributes.items())
    onnx.save(model, tenon.folder / "m.onnx")
    error = tenon("opt", "m.onnx", "-o", "t.onnxtxt", status=1).stderr
    assert "(Unimplemented)" in error and "Op 'y'" in error and named in error
    assert not (tenon.folder / "t.onnxtxt").exists()
