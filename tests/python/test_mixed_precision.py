"""`--precision` on models from PyTorch, with onnxruntime on the original as the oracle."""

import numpy as np
import onnx
import pytest


def make(folder, name):
    import torch
    from torch import nn

    class Encoder(nn.Module):
        """Masked attention, with a normalisation that no pass recognises."""

        def __init__(self):
            super().__init__()
            self.embed = nn.Embedding(500, 64)
            self.qkv = nn.Linear(64, 192)
            self.out = nn.Linear(64, 64)

        def forward(self, ids, mask):
            x = self.embed(ids)
            q, k, v = self.qkv(x).chunk(3, dim=-1)
            bias = (1.0 - mask[:, None, :]) * torch.finfo(torch.float32).min
            x = 300 * (x + torch.softmax(q @ k.transpose(1, 2) / 8 + bias, dim=-1) @ v)
            return self.out(x / (x.pow(2).sum(-1, keepdim=True) + 1e-12).sqrt())

    torch.manual_seed(0)
    if name == "encoder":
        module = Encoder()
        mask = torch.tensor([[1.0, 1, 1, 0, 0], [1, 1, 1, 1, 1]])
        inputs = {"ids": torch.randint(500, (2, 5)), "mask": mask}
    else:
        module = nn.Sequential(
            *(nn.Conv2d(3, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.Upsample(scale_factor=2)),
            *(nn.Conv2d(32, 64, 3), nn.SiLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()),
            nn.Linear(64, 10),
        )
        inputs = {"x": torch.randn(2, 3, 8, 8)}
    torch.onnx.export(
        module.eval(),
        tuple(inputs.values()),
        folder / "model.onnx",
        input_names=list(inputs),
        output_names=["y"],
        dynamo=False,
        opset_version=17,
    )
    np.savez(folder / "inputs.npz", **{key: value.numpy() for key, value in inputs.items()})


def assert_near(actual, expected):
    assert actual["y"].dtype == np.float32
    limit = 3e-2 * np.abs(expected["y"]).max()
    np.testing.assert_allclose(actual["y"], expected["y"], rtol=0, atol=limit, equal_nan=False)


@pytest.mark.parametrize("calibrated", [False, True])
@pytest.mark.parametrize("name", ["encoder", "convolutions"])
def test_fp16_halves_the_file(tenon, ort, exported, name, calibrated):
    folder = exported(make, name)
    model, result = folder / "model.onnx", tenon.folder / "half.onnx"
    flags = ["--calibration", folder / "inputs.npz"] if calibrated else []
    tenon("opt", model, "-o", result, "--precision", "fp16", *flags)

    onnx.checker.check_model(result, full_check=True)
    assert result.stat().st_size < 0.55 * model.stat().st_size
    casts = [node for node in onnx.load(result).graph.node if node.op_type == "Cast"]
    assert len(casts) <= 4
    assert not {cast.input[0] for cast in casts} & {cast.output[0] for cast in casts}
    inputs = np.load(folder / "inputs.npz")
    assert_near(ort(result, inputs), ort(model, inputs))


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
@pytest.mark.parametrize("name", ["encoder", "convolutions"])
def test_fused_operators_are_narrowed_too(tenon, ort, exported, name, precision):
    folder = exported(make, name)
    model, inputs = folder / "model.onnx", folder / "inputs.npz"
    actual = tenon.run(model, inputs, "--precision", precision)
    assert_near(actual, ort(model, np.load(inputs)))
    assert not np.array_equal(actual["y"], tenon.run(model, inputs)["y"])
    for target in ["onnx", "cpu"]:
        tenon("opt", model, "-o", "half.onnx", "--target", target, "--precision", precision)
        onnx.checker.check_model(tenon.folder / "half.onnx", full_check=True)


def test_a_masks_infinity_is_kept_for_a_nan_guard(tenon, ort):
    """Saturated, it would give a row that is all masked equal weights in place of zeros."""
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 20]>
        guarded (float[2,4] x, float[4,4] k, float[4,4] v, float[2,4] mask) => (float[2,4] y)
        <float zero = {0.0}> {
          a = MatMul(x, k)  b = Tanh(a)  s = Add(b, mask)  p = Softmax(s)
          n = IsNaN(p)  g = Where(n, zero, p)  y = MatMul(g, v) }""")
    onnx.save(model, tenon.folder / "model.onnx")
    tenon("opt", "model.onnx", "-o", "half.onnx", "--precision", "fp16")
    half = onnx.load(tenon.folder / "half.onnx")
    assert "Clip" in [node.op_type for node in half.graph.node]
    random = np.random.default_rng(0)
    inputs = {name: random.random((rows, 4), "f") for name, rows in (("x", 2), ("k", 4), ("v", 4))}
    inputs["mask"] = np.array([[0, -1e30, 0, -np.inf], [-np.inf] * 4], "f")
    np.testing.assert_allclose(ort(half, inputs)["y"], ort(model, inputs)["y"], atol=5e-3)
