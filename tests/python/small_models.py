"""Small models in ONNX's text syntax, and wrong rules, for tests of the commands that check."""

import json

import numpy as np
import onnx


def parse(graph, **weights):
    """A model at opset 17. Each keyword adds an initializer."""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17, "my": 1]> {graph}')
    for name, value in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return model


def save(path, graph, **weights):
    model = parse(graph, **weights)
    onnx.save(model, path)
    return model


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def save_rule(path, match, replace):
    """The default passes, with one rule named my_pass in their midst. Both bodies map x to y."""
    rule = {"match": f"(x) => (y) {{ {match} }}", "replace": f"(x) => (y) {{ {replace} }}"}
    pipeline = {"rules": [{"name": "my_pass", **rule}], "edits": [{"insert": "my_pass", "at": 3}]}
    path.write_text(json.dumps(pipeline))
