"""Patterns in --shape, --type and --rename."""

import onnx
import pytest
from onnx import TensorProto

from tests.python.small_models import save

CACHE = [f"{layer}.{kind}" for layer in range(60) for kind in ("key", "value")]


@pytest.fixture(autouse=True)
def decoder(tmp_path):
    inputs = ", ".join(f'float[n,4] "past.{name}"' for name in CACHE)
    outputs = ", ".join(f'float[n,4] "present.{name}"' for name in CACHE)
    nodes = " ".join(f'"present.{name}" = Add("past.{name}", x)' for name in CACHE)
    graph = f'g (float[4] x, float[4] "x*", {inputs}) => (float[4] y, {outputs})'
    save(tmp_path / "m.onnx", f'{graph} {{ y = Add(x, "x*") {nodes} }}')


def ports(tenon, *flags):
    tenon("opt", "m.onnx", "-o", "o.onnx", *flags)
    graph = onnx.load(tenon.folder / "o.onnx").graph
    return {port.name: port.type.tensor_type for port in [*graph.input, *graph.output]}


def test_a_whole_cache_is_changed_at_once_and_verified(tenon):
    flags = ["--shape", "past.*=3,4", "--type", "p*.key=float64", "--rename", "past.*.*=in_*_*"]
    found = ports(tenon, *flags, "--verify")
    for name in CACHE:
        for port in (found["in_" + name.replace(".", "_")], found[f"present.{name}"]):
            assert [size.dim_value for size in port.shape.dim] == [3, 4]
            assert (port.elem_type == TensorProto.DOUBLE) == name.endswith("key")


def test_a_real_name_wins(tenon):
    flags = ["--type", "x*=float64", "--type", "past.?.key=float64", "--type", "past.3.key=float32"]
    changed = {n for n, p in ports(tenon, *flags).items() if p.elem_type == TensorProto.DOUBLE}
    assert changed == {"x*", *(f"past.{i}.key" for i in range(10) if i != 3)}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--shape present.*=1,4", "no input fits 'present.*'"),
        ("--type cache*=float16", "no input or output fits 'cache*'"),
        ("--type past*=float16 --type *key=float64", "'past.0.key' fits both"),
        ("--rename past*=a*b*", "more wildcards"),
        ("--rename past*=same", "the name 'same' is taken"),
    ],
)
def test_a_pattern_that_cannot_be_meant_is_an_error(tenon, flags, message):
    assert message in tenon("opt", "m.onnx", "-o", "o.onnx", *flags.split(), status=1).stderr
