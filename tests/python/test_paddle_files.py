"""How Paddle's files are found, and what becomes of bad ones."""

import json
import random
import shutil
import subprocess

import numpy as np
import pytest

from tests.python.paddle_cases import FORMATS, make
from tests.python.paddle_files import operator, program, record, variable

X = {"x": np.float32([[1, 2]])}
W = [[1, 2, 3], [4, 5, 6]]


def product(name="w", shape=(2, 3)):
    return variable(name, shape, True) + operator("mul", {"X": "x", "Y": name}, {"Out": "y"})


def write(tenon, files):
    folder = tenon.folder / "模型 1"
    for name, contents in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(contents)
    return folder


def refusal(tenon, files):
    return tenon("opt", write(tenon, files), "-o", "out.onnx", status=1).stderr


@pytest.mark.parametrize(
    ("model", "weights"),
    [
        ("__model__", "w"),
        ("__model__", "__params__"),
        ("model", "params"),
        ("net.v2.pdmodel", "net.v2.pdiparams"),
    ],
)
def test_weights_are_found_beside_a_program_or_in_its_folder(tenon, model, weights):
    folder = write(tenon, {model: program(product()), weights: record(W), "config.json": b"{}"})
    # By itself, a file named "model" is taken for ONNX.
    for path in [folder] if model == "model" else [folder, folder / model]:
        assert tenon.run(path, X)["y"].tolist() == [[9, 12, 15]]


def test_weights_may_be_named(tenon):
    folder = write(tenon, {"a.pdmodel": program(product()), "other": record(W), "all/w": record(W)})
    for weights in ("other", "all"):
        assert tenon.run(folder, X, "--weights", folder / weights)["y"].tolist() == [[9, 12, 15]]


def test_a_program_can_be_printed_without_its_weights(tenon):
    assert "MatMul" in tenon("print", write(tenon, {"a.pdmodel": program(product())})).stdout


def test_a_scalar_has_the_shape_that_its_version_declares(tenon):
    for shape in ([], [1]):
        mean = variable("y", shape) + operator("mean", {"X": "x"}, {"Out": "y"})
        assert list(tenon.run(write(tenon, {"__model__": program(mean)}), X)["y"].shape) == shape


def test_json_may_have_a_byte_order_mark_and_line_breaks(tenon, exported):
    source = exported(make, "json") / "cnn"
    folder = shutil.copytree(source, tenon.folder / "copy")
    text = json.dumps(json.loads((source / "model.json").read_text()), indent=1)
    (folder / "model.json").write_text("\n" + text, encoding="utf-8-sig", newline="\r\n")
    clean, edited = (tenon.run(path, source / "inputs.npz") for path in (source, folder))
    np.testing.assert_equal(edited, clean)


def test_unsupported_operators_are_listed_at_once(tenon):
    unknown = [operator(kind, {"X": "x"}, {"Out": "y"}) for kind in ("fft_c2c", "qr", "qr")]
    assert "fft_c2c (1), qr (2)" in refusal(tenon, {"__model__": program(*unknown)})


def nested(index):
    return operator("while", {"Condition": "x"}, {}, sub_block=index)


GRU = variable("w", [1, 3], True) + operator("gru", {"Input": "x", "Weight": "w"}, {"Hidden": "y"})
HUGE = (2**30, 2**30)


@pytest.mark.parametrize(
    ("model", "others", "expected"),
    [
        (program(product()), {}, "NotFound|weight 'w' of mul 'y'"),
        (program(product()), {"w": record([[1, 2]])}, "'w' of mul 'y'|[1, 2]|[2, 3]"),
        (program(product()), {"params": record(W)[:-1]}, "'w' of mul 'y'|ends inside"),
        (program(product()), {"params": record(W) * 2}, "50 bytes are left"),
        (program(product(shape=HUGE)), {"w": record(W, HUGE)}, "ends inside"),
        (
            program(product("../w")),
            {"../w": record(W)},
            "InvalidArgument|out of the model's folder",
        ),
        (program(product(shape=(3, 2))), {"w": record(W, (3, 2))}, "InvalidArgument|mul 'y'"),
        (program(product(), lod=1), {"w": record(W)}, "Unimplemented|input 'x' needs LoD"),
        (program(GRU), {"w": record([[1, 2, 3]])}, "Unimplemented|gru 'y'|needs LoD"),
        (program(operator("sequence_pool", {}, {})), {}, "sequence_pool (1)|LoD"),
        (program(operator("relu", {"X": "z"}, {"Out": "y"})), {}, "relu 'y'|'z'"),
        (program(nested(1), blocks=[nested(1)]), {}, "block 1 is nested twice"),
        (program(nested(7)), {}, "no block 7"),
        (program(nested(1), blocks=[nested(i + 2) for i in range(999)]), {}, "ResourceExhausted"),
        (program(product())[:-3], {}, "cut short"),
        (b"", {}, "empty"),
        (b"version https://git-lfs.github.com/spec/v1", {}, "Git LFS"),
        (
            b'{"base_code": {"magic": "pir"}, "program": ' + b"[" * 10**5 + b"]" * 10**5 + b"}",
            {},
            "well-formed",
        ),
        (b'{"vocabulary": []}', {}, "not a Paddle program"),
        (program(product()), {"b.pdmodel": b""}, "several Paddle programs"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_model_is_refused_with_its_cause(tenon, model, others, expected):
    message = refusal(tenon, {"__model__": model, **others})
    assert all(part in message for part in expected.split("|")), message


@pytest.mark.parametrize(("value", "size"), [(1, 1e75), (1e75, 1), (1, 2.5)])
def test_sizes_and_ids_in_json_are_whole_numbers(tenon, value, size):
    result = {"%": value, "TT": {"#": "0.t_dtensor", "D": [{"#": "0.t_f32"}, [size], "NCHW", []]}}
    block = {"ops": [{"#": "p", "A": [0, 1, 1, "w"], "O": result}]}
    root = {"base_code": {"magic": "pir"}, "program": {"regions": [{"blocks": [block]}]}}
    assert "not a whole number" in refusal(tenon, {"m.json": json.dumps(root).encode()})


def damaged(data, form, rng):
    data = bytearray(data)
    places = [
        i for i, byte in enumerate(data) if (byte < 8 if form == "pdmodel" else 48 <= byte < 58)
    ]
    for place in rng.sample(places, 2):
        data[place] = rng.randrange(8) if form == "pdmodel" else rng.choice(b"0123456789")
    return data


@pytest.mark.parametrize("form", FORMATS)
def test_a_damaged_program_is_read_or_refused(tenon, exported, form):
    rng, path = random.Random(0), tenon.folder / f"model.{form}"
    for source in sorted(exported(make, form).glob(f"*/model.{form}")) * 2:
        path.write_bytes(damaged(source.read_bytes(), form, rng))
        result = subprocess.run([tenon.binary, "print", path], capture_output=True)
        assert result.returncode in (0, 1) and b"(Fatal)" not in result.stderr, source
