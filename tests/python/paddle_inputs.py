"""Seeded inputs for Paddle programs, each with the shape that the program declares."""

from typing import NamedTuple

import numpy as np

RANDOM = np.random.default_rng(0)


class Input(NamedTuple):
    value: np.ndarray
    declared: list


def given(value, dtype):
    return Input(np.array(value, dtype), list(np.shape(value)))


def real(*sizes, low=-2, high=2):
    """A negative size is declared as -1."""
    value = RANDOM.uniform(low, high, np.abs(sizes)).astype(np.float32)
    return Input(value, [max(size, -1) for size in sizes])


def whole(*sizes, low=0, high=5):
    value, declared = real(*sizes, low=low, high=high)
    return Input(np.floor(value).astype(np.int64), declared)


def boxes(*sizes, scale=1):
    corner, declared = real(*sizes, 2, low=0, high=0.5)
    size = real(*sizes, 2, low=0.2, high=0.5).value
    return Input(np.concatenate([corner, corner + size], -1) * scale, declared[:-1] + [4])
