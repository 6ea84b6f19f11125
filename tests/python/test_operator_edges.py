"""`run`, `opt` and `opt --opset` agree with onnxruntime on the edge cases of operators."""

import numpy as np
import onnx
import pytest
import tenon
from onnx import helper, numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as ort_state

from tests.python.operator_edges import GENERATORS, Draw, attention, experimental, in_form_of

DRAWS = 30
OPSETS = range(7, 27)
ORT_ERRORS = tuple(
    getattr(ort_state, name)
    for name in ("Fail", "InvalidArgument", "InvalidGraph", "NotImplemented", "RuntimeException")
)


def declared(name, array, shape):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)


def draw_model(generator, seed):
    """One node, and the shape of its first result. Each operand is a constant or an input."""
    draw = Draw(f"{generator.__name__} {seed}")
    draw.opset = draw.choice(
        {attention: OPSETS[16:], experimental: OPSETS[:3]}.get(generator, OPSETS)
    )
    op, operands, attributes, count = generator(draw)
    operands, attributes = in_form_of(draw.opset, op, operands, attributes)
    names = ["" if x is None else f"x{i}" for i, x in enumerate(operands)]
    node = helper.make_node(op, names, [f"y{i}" for i in range(count)])
    for name, value in attributes.items():
        kind = onnx.AttributeProto.INTS if value == [] else None
        node.attribute.append(helper.make_attribute(name, value, attr_type=kind))

    graph = helper.make_graph([node, helper.make_node("Shape", ["y0"], ["shape"])], "g", [], [])
    feeds, is_symbolic = {}, draw.flag()
    for name, operand in zip(names, map(np.asarray, operands), strict=True):
        if name and draw.random() < (0.8 if name == "x0" else 0.25):
            feeds[name] = operand
            shape = [f"n{i}" for i in range(operand.ndim)] if is_symbolic and name == "x0" else None
            graph.input.append(declared(name, operand, shape or operand.shape))
        elif name:
            graph.initializer.append(numpy_helper.from_array(operand, name))
    results = node.output[:1] if op == "BatchNormalization" else node.output
    graph.output.extend(map(helper.make_empty_tensor_value_info, [*results, "shape"]))
    opsets = [helper.make_opsetid("", draw.opset)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds, draw


def difference(actual, expected):
    for name, want in expected.items():
        have = actual[name]
        if (have.dtype, have.shape) != (want.dtype, want.shape):
            return f"{name} is {have.dtype}{have.shape}, not {want.dtype}{want.shape}"
        rtol, atol = {"e": (1e-2, 1e-2), "f": (1e-3, 1e-4), "d": (1e-3, 1e-4)}.get(
            want.dtype.char, (0, 0)
        )
        wrong = ~np.isclose(have, want, rtol, atol, equal_nan=True) if rtol else have != want
        if wrong.any():
            return f"{name} has {have[wrong][:4]}, not {want[wrong][:4]}"
    return None


def is_valid(model):
    try:
        onnx.checker.check_model(model)
    except onnx.checker.ValidationError:
        return False
    return True


def faults_of(model, feeds, draw, ort):
    """By way of using tenon, what goes wrong. None if onnxruntime refuses the model."""
    try:
        expected = ort(model, feeds)
    except ORT_ERRORS:
        return None
    for output in model.graph.output:
        result = expected[output.name]
        output.CopyFrom(declared(output.name, result, [None] * result.ndim))

    def written(**settings):
        result = tenon.optimize(model, **settings)
        if is_valid(model):
            onnx.checker.check_model(result)
        return ort(result, feeds)

    ways = {"run": lambda: tenon.create_predictor(model, threads=1).run(feeds), "opt": written}
    for opset in (draw.choice(OPSETS[:6]), draw.choice(OPSETS[6:])):
        ways[f"opset {opset}"] = lambda opset=opset: written(opset=opset)
    faults = {}
    for way, results in ways.items():
        try:
            faults[way] = difference(results(), expected)
        except (tenon.Error, onnx.checker.ValidationError, *ORT_ERRORS) as error:
            # Another opset may lack the operator, or onnxruntime a kernel for it.
            lacks = isinstance(error, tenon.Unimplemented | ort_state.NotImplemented)
            faults[way] = f"{'lacks: ' * (lacks and way.startswith('opset'))}{error}"
    return {way: fault for way, fault in faults.items() if fault}


@pytest.mark.parametrize("generator", GENERATORS)
def test_every_way_agrees_with_onnxruntime(generator, ort):
    judged = 0
    for seed in range(DRAWS):
        model, feeds, draw = draw_model(generator, seed)
        faults = faults_of(model, feeds, draw, ort)
        judged += faults is not None
        wrong = {
            way: fault for way, fault in (faults or {}).items() if not fault.startswith("lacks")
        }
        assert not wrong, f"seed {seed}: {onnx.printer.to_text(model)}"
    assert judged >= DRAWS // 4
