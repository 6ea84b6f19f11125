"""A cut or scrambled model ends in a result or a categorised error, in bounded time and memory."""

import os
import random
import re
import resource
import shutil
import subprocess
from pathlib import Path

import onnx
import pytest

from tests.python.caffe_files import layer, write_net
from tests.python.paddle_files import operator, program, record, variable
from tests.python.small_models import normal

ROOT = Path(__file__).resolve().parents[2]
CPU_SECONDS = 10
MEMORY_KB = 8_000_000
GRAPHS = ("*.onnx", "*.onnxtxt", "*.prototxt", "*.pdmodel", "__model__", "*.json")


def damaged(data, rng):
    """Most damage is light, since that of a file which no longer parses goes unseen."""
    data, kind = bytearray(data), rng.randrange(8)
    if kind == 0:
        return data[: rng.randrange(len(data))]
    if kind == 1:
        start = rng.randrange(len(data))
        data[start : start + 16] = rng.randbytes(16)
    elif kind == 2:
        for _ in range(3):
            data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
    elif data.isascii() and b"\0" not in data:
        numbers = list(re.finditer(rb"(?<![\w.])\d+", data))
        start, end = rng.choice(numbers).span()
        data[start:end] = str(rng.choice([-1, 0, 1, 2, 3, 7, 1000, 2**31 - 1, 2**62])).encode()
    else:
        # A small number after a tag of protobuf's.
        numbers = list(re.finditer(rb"[\x08\x10\x18\x30\x40][\0-\x7f]", data))
        for number in rng.sample(numbers, min(2, len(numbers))):
            data[number.end() - 1] = rng.choice([0, 1, 2, 3, 7, 127])
    return data


def check_damaged(tenon, models, count):
    """`models` are the graph files of folders that hold one model each."""
    for seed in range(count):
        rng, source, copy = random.Random(seed), models[seed % len(models)], tenon.folder / "copy"
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(source.parent, copy, copy_function=shutil.copyfile)
        weights = sorted(
            path for path in copy.iterdir() if path.suffix in (".data", ".caffemodel", ".pdiparams")
        )
        victim = weights[0] if weights and rng.random() < 0.15 else copy / source.name
        victim.write_bytes(damaged(victim.read_bytes(), rng))

        target = rng.choice(["onnx", "cpu"])
        with subprocess.Popen(
            [tenon.binary, "opt", copy / source.name, "-o", copy / "out.onnx", "--target", target],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS)),
        ) as process:
            message = process.stderr.read().decode(errors="replace")
            _, status, usage = os.wait4(process.pid, 0)
        code, case = os.waitstatus_to_exitcode(status), f"seed {seed}, {source}: {message[-2000:]}"
        refused = code == 1 and re.search(r"^\((?!Fatal)[A-Za-z]+\) ", message, re.MULTILINE)
        assert code == 0 or refused, case
        assert (copy / "out.onnx").exists() == (code == 0), case
        assert usage.ru_maxrss < MEMORY_KB, case
        yield code


@pytest.fixture
def own_models(tenon):
    folders = [tenon.folder / name for name in ("text", "onnx", "paddle", "caffe")]
    for folder in folders:
        folder.mkdir()
    text = (ROOT / "examples/model.onnxtxt").read_text()
    (folders[0] / "m.onnxtxt").write_text(text)
    onnx.save(onnx.parser.parse_model(text), folders[1] / "m.onnx")
    product = operator("mul", {"X": "x", "Y": "w"}, {"Out": "t"}, x_num_col_dims=1)
    softmax = operator("softmax", {"X": "t"}, {"Out": "y"}, axis=1)
    (folders[2] / "m.pdmodel").write_bytes(program(variable("w", (2, 3), True), product, softmax))
    (folders[2] / "m.pdiparams").write_bytes(record(normal(2, 3)))
    layers = layer(
        "Convolution", "convolution_param { num_output: 2 kernel_size: 3 pad: 1 }", tops="c"
    )
    layers += layer("Pooling", "pooling_param { kernel_size: 2 stride: 2 }", "c", name="pool")
    write_net(folders[3], {"x": (1, 3, 8, 8)}, layers, {"it": [normal(2, 3, 3, 3), normal(2)]})
    return [path for folder in folders for pattern in GRAPHS for path in folder.glob(pattern)]


def test_damaged_small_models(tenon, own_models):
    assert set(check_damaged(tenon, own_models, 80)) == {0, 1}


@pytest.mark.large
@pytest.mark.unsanitized
def test_500_damaged_published_models(tenon, shared):
    models = []
    for path in sorted(path for pattern in GRAPHS for path in shared.glob(f"models/*/*/{pattern}")):
        if path.suffix == ".onnx":
            # With its weights apart, the damage falls on the graph.
            apart = tenon.folder / path.parent.name / path.name
            apart.parent.mkdir(exist_ok=True)
            onnx.save(
                onnx.load(path),
                apart,
                save_as_external_data=True,
                location="m.data",
                convert_attribute=True,
            )
            models.append(apart)
        elif path.suffix != ".prototxt" or any(path.parent.glob("*.caffemodel")):
            models.append(path)
    codes = list(check_damaged(tenon, models, 500))
    print(f"{len(models)} models: {codes.count(0)} results, {codes.count(1)} errors")
    assert set(codes) == {0, 1}
