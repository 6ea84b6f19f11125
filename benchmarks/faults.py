"""Faults that a wrong pass could make, each as a change of one node."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import tenon

Random = np.random.Generator

WEIGHTED = {"Conv", "ConvTranspose", "Gemm", "MatMul", "LSTM", "GRU", "Mul", "PRelu"}
WEIGHTED_INTEGERS = {"ConvInteger", "MatMulInteger", "DequantizeLinear"}
NORMS = {"BatchNormalization", "LayerNormalization", "InstanceNormalization"}
DROPPABLE = {"Add", "Clip", "HardSigmoid", "LeakyRelu", "Mul", "Relu", "Sigmoid", "Tanh", *NORMS}


@dataclass
class Change:
    """What a node becomes. An array is a new constant, and no `op` leaves only the first input."""

    what: str
    op: str | None
    inputs: list[Any]
    attributes: dict[str, Any]

    def build(self, node: tenon.Node, rewriter: tenon.Rewriter) -> list[tenon.Value]:
        inputs = [rewriter.constant(x) if isinstance(x, np.ndarray) else x for x in self.inputs]
        if self.op is None:
            return inputs[:1]
        return list(
            rewriter.emit_node(self.op, inputs, len(node.outputs), **self.attributes).outputs
        )


def small(random: Random) -> float:
    """From 0.1% to 10%, evenly in the logarithm."""
    return float(10 ** random.uniform(-3, -1))


def constant(node: tenon.Node, index: int, kind: str = "f") -> Any:
    value = node.inputs[index] if index < len(node.inputs) else None
    array = value.constant if value else None
    return array if array is not None and array.size and array.dtype.kind in kind else None


def with_input(node: tenon.Node, what: str, index: int, array: Any) -> Change:
    inputs: list[Any] = list(node.inputs)
    inputs[index] = np.asarray(array, constant(node, index, "fiu").dtype)
    return Change(what, node.op, inputs, dict(node.attributes))


def with_attribute(node: tenon.Node, name: str, value: Any) -> Change:
    return Change(f"{name}={value}", node.op, list(node.inputs), {**node.attributes, name: value})


def scaled_weights(node: tenon.Node, random: Random) -> Change | None:
    weights, share = constant(node, 1), small(random)
    if weights is None or node.op not in {*WEIGHTED, *NORMS, "DequantizeLinear"}:
        return None
    return with_input(node, f"weights times {1 + share:.4f}", 1, weights * (1 + share))


def one_weight(node: tenon.Node, random: Random) -> Change | None:
    index = 0 if node.op == "DequantizeLinear" else 1
    weights = constant(node, index, "fiu")
    if weights is None or weights.ndim < 2 or node.op not in WEIGHTED | WEIGHTED_INTEGERS:
        return None
    changed, place = weights.copy(), random.integers(weights.size)
    changed.flat[place] = weights.flat[random.integers(weights.size)]
    return with_input(node, f"weight {place} of {weights.size} is another's", index, changed)


def shifted_bias(node: tenon.Node, random: Random) -> Change | None:
    index = 1 if node.op == "Add" else 2
    bias, share = constant(node, index), small(random)
    if bias is None or node.op not in {"Add", "Conv", "ConvTranspose", "Gemm", *NORMS}:
        return None
    shift = share * (float(np.abs(bias).max()) or 1)
    return with_input(node, f"bias plus {shift:.2g}", index, bias + shift)


def other_epsilon(node: tenon.Node, random: Random) -> Change | None:
    epsilon: Any = node.attributes.get("epsilon", 1e-5)
    factor = float(random.choice([0.1, 10, 100]))
    return with_attribute(node, "epsilon", epsilon * factor) if node.op in NORMS else None


def other_attribute(node: tenon.Node, random: Random) -> Change | None:
    defaults = {"Gemm": 1.0, "HardSigmoid": 0.2, "LeakyRelu": 0.01, "Elu": 1.0, "LRN": 1e-4}
    if node.op not in defaults:
        return None
    alpha: Any = node.attributes.get("alpha", defaults[node.op])
    return with_attribute(node, "alpha", alpha * (1 + small(random)))


def other_threshold(node: tenon.Node, random: Random) -> Change | None:
    if node.op == "Relu":
        return Change("leaks", "LeakyRelu", list(node.inputs), {"alpha": small(random)})
    if node.op != "Clip" or (bound := constant(node, 2)) is None:
        return None
    if random.random() < 0.5:
        return Change("loses its upper bound", "Clip", list(node.inputs)[:2], {})
    return with_input(node, "has a lower upper bound", 2, bound * (1 - small(random)))


def other_axis(node: tenon.Node, random: Random) -> Change | None:
    rank = len(node.outputs[0].shape or ())
    if node.op not in {"Softmax", "LogSoftmax"} or rank < 2:
        return None
    axis: Any = node.attributes.get("axis", -1)
    return with_attribute(node, "axis", int(axis + random.integers(1, rank)) % rank)


def moved_padding(node: tenon.Node, random: Random) -> Change | None:
    pads: Any = node.attributes.get("pads", ())
    if node.op not in {"AveragePool", "Conv", "ConvInteger"} or not any(pads[: len(pads) // 2]):
        return None
    moved = list(pads)
    axis = random.choice(np.flatnonzero(pads[: len(pads) // 2]))
    moved[axis] -= 1
    moved[axis + len(pads) // 2] += 1
    return with_attribute(node, "pads", moved)


def swapped_operands(node: tenon.Node, _: Random) -> Change | None:
    if node.op not in {"Concat", "Div", "Sub"} or node.outputs[0].dtype.startswith("int"):
        return None
    return Change("operands swapped", node.op, list(node.inputs)[::-1], dict(node.attributes))


def dropped(node: tenon.Node, _: Random) -> Change | None:
    first, result = node.inputs[0] if node.inputs else None, node.outputs[0]
    if node.op not in DROPPABLE or not first or not result.dtype.startswith("float"):
        return None
    return Change("dropped", None, [first], {}) if first.shape == result.shape else None


KINDS: tuple[Callable[[tenon.Node, Random], Change | None], ...] = (
    scaled_weights,
    one_weight,
    shifted_bias,
    other_epsilon,
    other_attribute,
    other_threshold,
    other_axis,
    moved_padding,
    swapped_operands,
    dropped,
)


@dataclass
class Fault:
    """A pass that plants one fault, the same each time: first a kind is drawn, then a node."""

    seed: int
    description: str = ""

    def __call__(self, graph: tenon.Graph, rewriter: tenon.Rewriter) -> None:
        random, nodes = np.random.default_rng(self.seed), graph.nodes
        for kind in random.permutation(len(KINDS)):
            for node in (nodes[index] for index in random.permutation(len(nodes))):
                if change := KINDS[kind](node, random):
                    self.description = f"{node.op} '{node.name}': {change.what}"
                    rewriter.replace(node, lambda: change.build(node, rewriter))  # noqa: B023
                    return
