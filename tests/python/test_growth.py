"""Work and memory grow no faster than the job. A limit on CPU time ends a run that would hang."""

import resource
import subprocess
import sys

from tests.python.small_models import save
from tests.python.test_limits import limited


def test_a_wide_split_is_lowered_for_a_gpu(tenon):
    width = 60_000
    parts = ", ".join(f"p{i}" for i in range(width))
    nodes = " ".join(f"r{i} = Relu(p{i})" for i in range(width))
    text = f"""g (float[{width}, 4] x) => (y) {{
        {parts} = Split(x) {nodes}
        y = Concat<axis = 1>({parts.replace("p", "r")}) }}"""
    save(tenon.folder / "m.onnx", text)
    done = limited(tenon, {resource.RLIMIT_CPU: 15}, "opt", "m.onnx", "--target=cuda", "-oo.onnx")
    assert done.returncode == 0, done.stderr


def test_a_convolution_keeps_no_table_of_each_size_that_it_has_seen():
    script = """
import resource, numpy as np, onnx, tenon
model = onnx.parser.parse_model('''<ir_version: 8, opset_import: ["": 17]>
    g (float[1, 4, h, w] x) => (float[1, 4, h, w] y) <int64[4] s = {4, 4, 7, 7}> {
        k = ConstantOfShape<value = float[1] {0.5}>(s)
        y = Conv<pads = [3, 3, 3, 3]>(x, k)
    }''')
predictor = tenon.create_predictor(model, threads=1)
for width in range(1280, 1272, -1):
    x = np.ones((1, 4, 720, width), np.float32)
    assert predictor.run({"x": x})["y"][0, 0, 9, 9] == 98
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / x.nbytes)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    peaks = [float(line) for line in printed.split()]
    assert peaks[-1] - peaks[1] < 2  # In images.
