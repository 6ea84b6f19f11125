"""`tenon info`."""

import numpy as np
import onnx
import tenon as module

from tests.python.small_models import normal, parse, save

LAYER = "g (float[N,8] x) => (float[N,4] y) { h = Cast<to = 1>(w) m = MatMul(x, h) y = Relu(m) }"


def test_it_describes_a_model(tenon, tmp_path):
    model = parse(LAYER, w=normal(8, 4).astype(np.float16))
    model.producer_name, model.producer_version = "maker", "1.2"
    onnx.save(model, tmp_path / "m.onnx")
    said = tenon.json("info", "m.onnx")
    assert (said["producer"], said["ir_version"]) == ("maker 1.2", 8)
    assert said["opsets"] == {"ai.onnx": 17, "my": 1}
    ports = [
        (port["name"], port["dtype"], port["shape"]) for port in said["inputs"] + said["outputs"]
    ]
    assert ports == [("x", "float32", ["N", 8]), ("y", "float32", ["N", 4])]
    assert said["operators"] == {"Cast": 1, "MatMul": 1, "Relu": 1}
    assert said["weights"] == {"float16": {"tensors": 1, "elements": 32, "bytes": 64}}
    assert said["cannot_run"] == []


def test_python_says_the_same(tenon, tmp_path):
    save(tmp_path / "m.onnx", LAYER, w=normal(8, 4).astype(np.float16))
    said = module.info(tmp_path / "m.onnx", dim={"N": 100})
    assert said["operators"] == {"Cast": 1, "MatMul": 1, "Relu": 1}
    assert f"{said!r}\n" == tenon("info", "m.onnx", "--dim", "N=100").stdout


def test_flops_follow_the_sizes(tenon, tmp_path):
    graph = "g (float[N,8] x) => (float[N,4] y) { y = MatMul(x, w) }"
    save(tmp_path / "m.onnx", graph, w=normal(8, 4))
    assert tenon.json("info", "m.onnx")["flops"] == "64*N"
    assert tenon.json("info", "m.onnx", "--dim", "N=100")["flops"] == 2 * 100 * 8 * 4
    assert "FLOPs: 6.4 k\n" in tenon("info", "m.onnx", "--dim", "N=100").stdout


def test_it_says_what_cannot_run(tenon, tmp_path):
    save(tmp_path / "m.onnx", "g (float[2] x) => (float[2] y) { a = my.Op(x) y = my.Op(a) }")
    said = tenon.json("info", "m.onnx")
    assert [(entry["op"], entry["nodes"]) for entry in said["cannot_run"]] == [("my.Op", 2)]
    assert said["uncounted_nodes"] == 2


def test_a_long_interface_fits_a_screen(tenon, tmp_path):
    names = [f"x{i}" for i in range(120)]
    inputs = ", ".join(f"float[2] {name}" for name in names)
    save(tmp_path / "m.onnx", f"g ({inputs}) => (float[2] y) {{ y = Sum({', '.join(names)}) }}")
    assert len(tenon("info", "m.onnx").stdout.splitlines()) < 40
    assert "x119" in tenon("info", "m.onnx", "--verbose").stdout
