"""Writes Paddle's files byte by byte, so that a test can make ones that Paddle never would."""

import struct

import numpy as np


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def fields(number, values):
    return b"".join(field(number, value) for value in values)


def description(shape):
    return field(1, 5) + fields(2, shape)


def variable(name, shape, is_weight=False, lod=0):
    tensor = field(1, description(shape)) + field(2, lod)
    return field(3, field(1, name) + field(2, field(1, 7) + field(3, tensor)) + field(3, is_weight))


def operator(kind, inputs, outputs, **integers):
    def slots(named):
        return [field(1, slot) + field(2, name) for slot, name in named.items()]

    attributes = [
        field(1, name) + field(12 if name == "sub_block" else 3, number)
        for name, number in integers.items()
    ]
    parts = fields(1, slots(inputs)) + fields(2, slots(outputs)) + fields(4, attributes)
    return field(4, field(3, kind) + parts)


def program(*parts, blocks=(), lod=0, batch=-1):
    """`parts` are variables and operators that make "y" of "x", which is float32[batch, 2]."""
    feed = variable("x", [batch, 2], lod=lod) + operator("feed", {"X": "feed"}, {"Out": "x"}, col=0)
    fetch = operator("fetch", {"X": "y"}, {"Out": "fetch"}, col=0)
    return fields(1, [feed + b"".join(parts) + fetch, *blocks])


def record(values, shape=None):
    values = np.asarray(values, np.float32)
    described = description(shape or values.shape)
    return bytes(16) + struct.pack("<i", len(described)) + described + values.tobytes()
