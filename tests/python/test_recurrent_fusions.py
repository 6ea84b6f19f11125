"""The recurrent fusions fire on what PyTorch's exporters write, and keep the results."""

import json

import numpy as np
import onnx
import pytest

BATCH, LENGTH, FEATURES, HIDDEN, MEMORY, ATTENTION = 2, 5, 6, 8, 10, 7


def export(folder, module, inputs, exporter, dynamic):
    """Writes model.onnx and inputs.npz. `dynamic` gives each input's free axes."""
    import torch

    if exporter == "dynamo":
        options = {"dynamo": True, "external_data": False, "verbose": False}
    else:
        options = {"dynamo": False, "opset_version": 17, "dynamic_axes": dynamic}
    module = torch.jit.script(module.eval()) if exporter == "script" else module.eval()
    torch.onnx.export(
        module, tuple(inputs.values()), folder / "model.onnx", input_names=list(inputs), **options
    )
    np.savez(folder / "inputs.npz", **{name: value.numpy() for name, value in inputs.items()})


def make_projected_cell(folder, cell, batch_first, bidirectional, bias, exporter):
    import torch

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.fc = torch.nn.Linear(FEATURES, 12, bias=bias)
            self.cell = getattr(torch.nn, cell)(
                12, HIDDEN, batch_first=batch_first, bidirectional=bidirectional
            )

        def forward(self, x):
            return self.cell(self.fc(x))[0]

    torch.manual_seed(0)
    inputs = {"x": torch.randn(BATCH, LENGTH, FEATURES)}
    export(folder, Model(), inputs, exporter, {"x": {0: "rows", 1: "columns"}})


def make_decoder(folder, score, cell, exporter):
    """A decoder that attends over `memory` at each step of `x`."""
    import torch
    from torch import nn

    class Additive(nn.Module):
        def __init__(self):
            super().__init__()
            self.keys = nn.Linear(MEMORY, ATTENTION)
            self.query = nn.Linear(HIDDEN, ATTENTION, bias=False)
            self.v = nn.Linear(ATTENTION, 1, bias=False)

        def forward(self, memory, h):
            energy = torch.tanh(self.keys(memory) + self.query(h).unsqueeze(1))
            return (torch.softmax(self.v(energy), dim=1) * memory).sum(1)

    class Concatenated(nn.Module):
        def __init__(self):
            super().__init__()
            self.energy = nn.Linear(MEMORY + HIDDEN, ATTENTION)
            self.v = nn.Linear(ATTENTION, 1)

        def forward(self, memory, h):
            state = h.unsqueeze(1).expand(-1, memory.size(1), -1)
            energy = torch.tanh(self.energy(torch.cat([memory, state], dim=2)))
            weights = torch.softmax(self.v(energy).squeeze(2), dim=1)
            return torch.bmm(weights.unsqueeze(1), memory).squeeze(1)

    class Paddle(nn.Module):
        def __init__(self):
            super().__init__()
            self.score = nn.Linear(HIDDEN + MEMORY, 1)

        def forward(self, memory, h):
            state = h.unsqueeze(1).repeat(1, memory.size(1), 1)
            scores = torch.relu(self.score(torch.cat([state, memory], dim=2)))
            return torch.bmm(torch.softmax(scores, dim=1).transpose(1, 2), memory).squeeze(1)

    class Dot(nn.Module):
        def __init__(self):
            super().__init__()
            self.keys = nn.Linear(MEMORY, HIDDEN, bias=False)

        def forward(self, memory, h):
            weights = torch.softmax(torch.bmm(self.keys(memory), h.unsqueeze(2)), dim=1)
            return (weights * memory).sum(1)

    class Cell(nn.Module):
        def __init__(self):
            super().__init__()
            self.cell = nn.LSTMCell(FEATURES + MEMORY, HIDDEN)

        def forward(self, x, h, c):
            return self.cell(x, (h, c))

    class Gates(nn.Module):
        def __init__(self):
            super().__init__()
            self.gates = nn.Linear(FEATURES + MEMORY + HIDDEN, 4 * HIDDEN)

        def forward(self, x, h, c):
            f, i, o, g = self.gates(torch.cat([x, h], dim=1)).chunk(4, dim=1)
            c = torch.sigmoid(f) * c + torch.sigmoid(i) * torch.tanh(g)
            return torch.sigmoid(o) * torch.tanh(c), c

    class Layer(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm = nn.LSTM(FEATURES + MEMORY, HIDDEN)

        def forward(self, x, h, c):
            _, (h, c) = self.lstm(x.unsqueeze(0), (h.unsqueeze(0), c.unsqueeze(0)))
            return h.squeeze(0), c.squeeze(0)

    class Decoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.attend = {kind.__name__: kind for kind in (Additive, Concatenated, Paddle, Dot)}[
                score
            ]()
            self.step = {kind.__name__: kind for kind in (Cell, Gates, Layer)}[cell]()

        def forward(self, x, memory, h, c):
            for t in range(x.size(0)):
                h, c = self.step(torch.cat([x[t], self.attend(memory, h)], dim=1), h, c)
            return h, c

    torch.manual_seed(0)
    inputs = {
        "x": torch.randn(3, BATCH, FEATURES),
        "memory": torch.randn(BATCH, LENGTH, MEMORY),
        "h": torch.randn(BATCH, HIDDEN),
        "c": torch.randn(BATCH, HIDDEN),
    }
    dynamic = {"x": {1: "batch"}, "memory": {0: "batch", 1: "length"}}
    dynamic |= {"h": {0: "batch"}, "c": {0: "batch"}}
    if exporter == "script":
        dynamic["x"][0] = "steps"
    export(folder, Decoder(), inputs, exporter, dynamic)


def optimize(tenon, model, name, *flags):
    """The graph that `opt` writes, once it is known that pass `name` fired."""
    tenon("opt", model, "-o", "result.onnx", "--report", "report.json", *flags)
    passes = json.loads((tenon.folder / "report.json").read_text())["passes"]
    assert sum(entry["rewrites"] for entry in passes if entry["name"] == name) > 0
    onnx.checker.check_model(tenon.folder / "result.onnx", full_check=True)
    return onnx.load(tenon.folder / "result.onnx").graph


def assert_same(actual, expected):
    assert actual.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(actual[name], value, rtol=1e-4, atol=1e-5)


def all_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


@pytest.mark.parametrize(
    "case",
    [
        ("GRU", True, True, True, "trace"),
        ("GRU", False, False, False, "dynamo"),
        ("LSTM", False, True, False, "trace"),
        ("LSTM", True, False, True, "dynamo"),
    ],
    ids=str,
)
def test_the_projection_joins_the_cell(tenon, ort, exported, case):
    folder = exported(make_projected_cell, *case)
    model, inputs = folder / "model.onnx", dict(np.load(folder / "inputs.npz"))
    expected = ort(model, inputs)
    name = f"fc_{case[0].lower()}_fuse_pass"
    for flags in [("--target", "onnx"), ("--target", "cpu"), ("--passes", name)]:
        graph = optimize(tenon, model, name, *flags)
        assert not {"MatMul", "Gemm", "FullyConnected"} & {node.op_type for node in graph.node}
        assert_same(ort(tenon.folder / "result.onnx", inputs), expected)
    assert_same(tenon.run(model, inputs), expected)


@pytest.mark.parametrize(
    ("score", "cell", "exporter", "fused"),
    [
        ("Additive", "Cell", "script", {"AdditiveScores"}),
        ("Concatenated", "Gates", "script", {"AdditiveScores", "LstmCell"}),
        ("Paddle", "Layer", "script", set()),
        ("Dot", "Gates", "script", {"LstmCell"}),
        ("Additive", "Gates", "trace", {"AdditiveScores", "LstmCell"}),
        ("Paddle", "Cell", "trace", set()),
        ("Concatenated", "Cell", "dynamo", {"AdditiveScores", "LstmCell"}),
    ],
)
def test_a_decoder_projects_its_memory_once(tenon, ort, exported, score, cell, exporter, fused):
    folder = exported(make_decoder, score, cell, exporter)
    model, inputs = folder / "model.onnx", dict(np.load(folder / "inputs.npz"))
    runs = [inputs]
    if exporter != "dynamo":
        runs.append(inputs | {"memory": np.tile(inputs["memory"], (1, 130, 1))})
    if exporter == "script":
        runs.append(inputs | {"x": inputs["x"][:0]})

    # A written file may take the batches to be one only if that is stated.
    stated = []
    for port in onnx.load(model).graph.input:
        sizes = (size.dim_param or str(size.dim_value) for size in port.type.tensor_type.shape.dim)
        stated += ["--shape", f"{port.name}={','.join(sizes)}"]
    graph = optimize(tenon, model, "attention_lstm_fuse_pass", "--target", "cpu", *stated)
    operators = {node.op_type.split("_")[0] for node in all_nodes(graph)}
    assert operators >= fused | {"AttentionPool"}
    assert "Softmax" not in operators
    for feeds in runs:
        expected = ort(model, feeds)
        assert_same(ort(tenon.folder / "result.onnx", feeds), expected)
        assert_same(tenon.run(model, feeds), expected)

    tenon("opt", model, "-o", "result.onnx", *stated)
    graph = onnx.load(tenon.folder / "result.onnx").graph
    projections = [
        node for node in all_nodes(graph) if node.op_type == "MatMul" and node.input[0] == "memory"
    ]
    assert len(projections) == 1
    assert projections[0] in graph.node
    for feeds in runs:
        assert_same(ort(tenon.folder / "result.onnx", feeds), ort(model, feeds))
