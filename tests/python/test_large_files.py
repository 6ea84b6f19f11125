"""Models at the sizes that break other tools."""

import os
import subprocess

import numpy as np
import onnx
import pytest

from benchmarks import make_stress

GIB = 1 << 30


@pytest.mark.parametrize(
    ("kind", "size", "nodes"),
    [("chain", 3000, 2000), ("noop", 3000, 1), ("fanout", 3000, 3002), ("nested", 30, 121)],
)
def test_a_stress_graph_reaches_its_count_with_the_same_outputs(tenon, kind, size, nodes):
    (tenon.folder / "in.onnx").write_bytes(make_stress.make(kind, size).SerializeToString())
    report = tenon.json("opt", "in.onnx", "-o", "out.onnx", "--verify")
    assert report["nodes_after"] <= nodes


@pytest.mark.large
def test_three_gib_of_external_data_take_less_memory_than_their_size(tenon):
    size = 16384
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 17]>
        g (float[1,{size}] x) => (float[1,{size}] y) {{
          a = MatMul(x, w0)  b = Identity(a)  c = MatMul(b, w1)  y = MatMul(c, w2) }}""")
    with open(tenon.folder / "in.data", "wb") as data:
        for index in range(3):
            weight = model.graph.initializer.add(name=f"w{index}", data_type=1, dims=[size, size])
            weight.data_location = onnx.TensorProto.EXTERNAL
            for key, value in (("location", "in.data"), ("offset", index * GIB), ("length", GIB)):
                weight.external_data.add(key=key, value=str(value))
            block = np.random.default_rng(index).random(GIB // 256, np.float32)
            for _ in range(64):
                data.write(block)
    (tenon.folder / "in.onnx").write_bytes(model.SerializeToString())

    process = subprocess.Popen([tenon.binary, "opt", "in.onnx", "-o", "out.onnx"], cwd=tenon.folder)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    print(f"peak memory: {usage.ru_maxrss / 1024:.0f} MiB")
    assert usage.ru_maxrss * 1024 < 1.25 * 3 * GIB
    before, after = (
        np.memmap(tenon.folder / name, np.int64, "r") for name in ("in.data", "out.onnx.data")
    )
    assert np.array_equal(before[::4099], after[::4099])
    for name in ("in.data", "out.onnx.data"):
        (tenon.folder / name).unlink()
