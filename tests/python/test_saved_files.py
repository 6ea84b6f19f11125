"""Files as people save them give what clean ones give, or a message that names the cause."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.python.caffe_files import layer, write_net
from tests.python.paddle_files import operator, program, record, variable
from tests.python.small_models import normal, parse, save

ROOT = Path(__file__).resolve().parents[2]
MODEL = ROOT / "examples/model.onnxtxt"
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n"
TEXTS = {
    "p.json": (ROOT / "examples/pipeline.json", ["passes", "--json", "--pipeline"]),
    "chip.json": (
        ROOT / "formats/profile/builtin/migraphx.json",
        ["check", MODEL, "--dim=batch=1", "--target"],
    ),
    "m.onnxtxt": (MODEL, ["print"]),
    "M.ONNXTXT": (MODEL, ["print"]),
    "n.prototxt": (None, ["print"]),
}


def text_and_command(tenon, name):
    source, command = TEXTS[name]
    source = source or write_net(tenon.folder, {"x": (1, 2)}, "# A comment.\n" + layer("ReLU"))
    return source, command


@pytest.mark.parametrize("name", TEXTS)
def test_text_may_have_a_byte_order_mark_and_crlf(tenon, name):
    source, command = text_and_command(tenon, name)
    saved = tenon.folder / "我的 文件" / name
    saved.parent.mkdir()
    saved.write_text(source.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert tenon(*command, saved).stdout == tenon(*command, source).stdout


@pytest.mark.parametrize("name", TEXTS)
def test_utf_16_is_named(tenon, name):
    source, command = text_and_command(tenon, name)
    (tenon.folder / name).write_text(source.read_text(), encoding="utf-16")
    assert "UTF-16" in tenon(*command, name, status=1).stderr


@pytest.mark.parametrize(
    "name",
    [
        "m.onnx",
        "m.data",
        "in.npz",
        "p.pdmodel",
        "p.pdiparams",
        "fluid/__model__",
        "fluid/w",
        "net.prototxt",
        "net.caffemodel",
    ],
)
def test_a_git_lfs_pointer_is_recognised(tenon, name):
    folder, w = tenon.folder, normal(2, 2)
    model = parse("g (float[1,2] x) => (y) { y = MatMul(x, w) }", w=w)
    onnx.save(
        model, folder / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0
    )
    np.savez(folder / "in.npz", x=np.float32([[1, 0]]))
    product = program(
        variable("w", (2, 2), True), operator("mul", {"X": "x", "Y": "w"}, {"Out": "y"})
    )
    (folder / "fluid").mkdir()
    for graph, weights in (("p.pdmodel", "p.pdiparams"), ("fluid/__model__", "fluid/w")):
        (folder / graph).write_bytes(product)
        (folder / weights).write_bytes(record(w))
    # A file that is not the model's may stay unfetched.
    (folder / "fluid/tokenizer.json").write_text(POINTER)
    dense = layer("InnerProduct", "inner_product_param { num_output: 2 bias_term: false }")
    write_net(folder, {"x": (1, 2)}, dense, {"it": [w.T]})

    path = {"p": "p.pdmodel", "f": "fluid", "n": "net.prototxt"}.get(name[0], "m.onnx")
    np.testing.assert_allclose(tenon.run(path, "in.npz")["y"], w[:1])
    (folder / name).write_text(POINTER)
    message = tenon("run", path, "--data", "in.npz", "-o", "out.npz", status=1).stderr
    assert f"{name}': it is a Git LFS pointer" in message


@pytest.mark.parametrize(
    ("declared", "wanted", "fed"), [("float", "float32", "float64"), ("int64", "int64", "int32")]
)
def test_an_array_of_another_width_is_named(tenon, declared, wanted, fed):
    save(tenon.folder / "m.onnx", f"g ({declared}[2] x) => (y) {{ y = Neg(x) }}")
    np.savez(tenon.folder / "in.npz", x=np.ones(2, fed))
    message = tenon("run", "m.onnx", "--data", "in.npz", "-o", "out.npz", status=1).stderr
    assert all(part in message for part in ("(InvalidArgument)", "'x'", wanted, fed)), message


def test_any_byte_but_zero_is_true(tenon):
    save(tenon.folder / "m.onnx", "g (bool[3] x) => (y) { y = Cast<to = 7>(x) }")
    assert tenon.run("m.onnx", {"x": np.uint8([0, 1, 254]).view(bool)})["y"].tolist() == [0, 1, 1]
