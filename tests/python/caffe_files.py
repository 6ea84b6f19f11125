"""Writes Caffe's files: the text of nets, and caffemodels straight in protobuf's wire format."""

import re

import numpy as np


def varint(number):
    encoded = bytearray()
    while number > 127:
        encoded.append(number & 127 | 128)
        number >>= 7
    return bytes([*encoded, number])


def field(number, value):
    """An integer, or bytes with their length."""
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def blob(array, legacy=False, double=False):
    array = np.asarray(array, "<f8" if double else "<f4")
    if legacy:
        padded = (1,) * (4 - array.ndim) + array.shape
        shape = b"".join(field(1 + axis, size) for axis, size in enumerate(padded))
    else:
        shape = field(7, field(1, b"".join(map(varint, array.shape))))
    return shape + field(8 if double else 5, array.tobytes())


def caffemodel(weights, generation=2, **form):
    """`weights` maps each layer's name to its arrays."""
    name, blobs = {0: (1, 50), 1: (4, 6), 2: (1, 7)}[generation]
    net = b""
    for key, arrays in weights.items():
        body = field(name, key.encode()) + b"".join(field(blobs, blob(a, **form)) for a in arrays)
        net += field(100 if generation == 2 else 2, body if generation else field(1, body))
    return net


def layer(kind, params="", bottoms="x", tops="y", name="it"):
    ends = [f'bottom: "{b}"' for b in bottoms.split()] + [f'top: "{t}"' for t in tops.split()]
    return f'layer {{ name: "{name}" type: "{kind}" {" ".join(ends)} {params} }}\n'


def write_net(folder, inputs, layers, weights=None, **form):
    """Declares `inputs`, a dict of arrays or shapes. Returns the path of the prototxt."""
    text = ""
    for name, value in inputs.items():
        text += f'input: "{name}" input_shape {{ dim: {list(getattr(value, "shape", value))} }}\n'
    (folder / "net.prototxt").write_text(text + layers)
    if weights:
        (folder / "net.caffemodel").write_bytes(caffemodel(weights, **form))
    return folder / "net.prototxt"


def shape_flags(shapes):
    return [f"--shape={name}={','.join(map(str, shape))}" for name, shape in shapes.items()]


def seeded_weights(tenon, prototxt, flags=()):
    """Weights that keep a deep net's values near 1, for the inputs that a prototxt alone has."""
    rng = np.random.default_rng(0)
    roles = "weight|bias|scale|mean|variance"
    text = tenon("print", prototxt, *flags).stdout
    weights = {}
    for quoted, role, sizes in re.findall(
        rf'^ *input (.*)/({roles})"?: float32\[(.*)\]', text, re.M
    ):
        shape = [int(size) for size in sizes.split(",")]
        if role == "weight":
            values = rng.standard_normal(shape, np.float32) / np.sqrt(np.prod(shape[1:]))
        elif role in ("scale", "variance"):
            values = rng.uniform(0.8, 1.2, shape[0])
        else:
            values = rng.normal(0, 0.1, shape[0])
        blobs = weights.setdefault(quoted.removeprefix('"'), [])
        blobs += [values, [1]] if role == "variance" else [values]
    return weights


def assert_same(got, expected, tolerance=1e-4):
    for name, value in expected.items():
        assert got[name].shape == np.shape(value), name
        np.testing.assert_allclose(got[name], value, tolerance, tolerance, err_msg=name)


def check_net(tenon, ort, inputs, layers, expected, weights=None, free=(), flags=()):
    """The net gives `expected` here and as ONNX, and again with the axes `free` left symbolic."""
    inputs = {name: np.asarray(value, np.float32) for name, value in inputs.items()}
    net = write_net(tenon.folder, inputs, layers, weights)
    assert_same(tenon.run(net, inputs, "--threads=1"), expected)
    tenon("opt", net, "-o", "net.onnx")
    assert_same(ort(tenon.folder / "net.onnx", inputs), expected)
    if free:
        shapes = {
            name: [f"n{size}_{axis}" if axis in free else size for axis, size in enumerate(x.shape)]
            for name, x in inputs.items()
        }
        assert_same(tenon.run(net, inputs, "--threads=1", *flags, *shape_flags(shapes)), expected)
