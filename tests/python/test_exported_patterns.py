"""Recognition and the transformer fusions, on what PyTorch's two exporters really write."""

import json

import numpy as np
import onnx
import pytest

LAYERS = 2


def layers(torch):
    nn, functional = torch.nn, torch.nn.functional

    class Layers(nn.Module):
        def __init__(self):
            super().__init__()
            self.group_norm, self.layer_norm = nn.GroupNorm(2, 8), nn.LayerNorm(6)

        def forward(self, image):
            x = self.group_norm(image)
            x = functional.hardswish(x * torch.tanh(functional.softplus(x)))
            x = x * functional.relu6(x + 3) / 6
            x = x - x.mean(-1, keepdim=True)
            x = x / torch.sqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5)
            x = functional.gelu(functional.silu(x), approximate="tanh")
            x = functional.gelu(self.layer_norm(x))
            n, c, h, w = x.shape
            return x.view(n, 2, c // 2, h, w).transpose(1, 2).reshape(n, c, h, w)

    return Layers()


def multihead(torch):
    class Attend(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.to_itself = torch.nn.MultiheadAttention(32, 4, batch_first=True)
            self.across = torch.nn.MultiheadAttention(32, 4)

        def forward(self, tokens, mask):
            x = self.to_itself(tokens, tokens, tokens, mask == 0, need_weights=False)[0]
            memory = tokens.transpose(0, 1)
            return self.across(x.transpose(0, 1), memory, memory)[0]

    return Attend()


def language_model(torch, net, causal):
    class Wrapped(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.net = net

        def forward(self, ids, mask):
            if causal:
                # The library's own causal mask cannot be traced.
                places = torch.arange(ids.shape[1])
                seen = (places[None, :] <= places[:, None]) & mask[:, None, None, :].bool()
                mask = torch.where(seen, 0.0, torch.finfo(torch.float32).min)
            return self.net(input_ids=ids, attention_mask=mask).last_hidden_state

    return Wrapped()


def llama(torch):
    from transformers import LlamaConfig, LlamaModel

    config = LlamaConfig(50, 32, 48, LAYERS, 4, num_key_value_heads=2, use_cache=False)
    return language_model(torch, LlamaModel(config), causal=True)


def distilbert(torch):
    from transformers import DistilBertConfig, DistilBertModel

    config = DistilBertConfig(
        50, 16, n_layers=LAYERS, n_heads=4, dim=32, hidden_dim=48, attn_implementation="eager"
    )
    return language_model(torch, DistilBertModel(config), causal=False)


ATTENTION = {"tenon.MultiHeadAttention": LAYERS, "Softmax": 0}

# The inputs, the passes that must fire, and how many of some operators then run.
MODELS = {
    layers: (
        ["image"],
        ["layer_norm_fuse", "group_norm_fuse", "gelu_fuse", "silu_fuse", "hard_swish_fuse"]
        + ["mish_fuse", "shuffle_channel_detect"],
        {"GroupNormalization": 1, "LayerNormalization": 2, "Gelu": 2, "HardSwish": 2},
    ),
    multihead: (["tokens", "mask"], ["multihead_matmul_fuse"], ATTENTION),
    llama: (
        ["ids", "mask"],
        ["rms_norm_fuse", "rotary_embedding_fuse", "silu_fuse", "multihead_matmul_fuse"]
        + ["skip_layernorm_fuse", "fc_elementwise_layernorm_fuse"],
        ATTENTION | {"tenon.Rotary": 2 * LAYERS, "RMSNormalization": 2 * LAYERS + 1},
    ),
    distilbert: (
        ["ids", "mask"],
        ["gelu_fuse", "multihead_matmul_fuse", "embedding_eltwise_layernorm_fuse"]
        + ["skip_layernorm_fuse", "fc_elementwise_layernorm_fuse"],
        ATTENTION | {"tenon.FullyConnected": 4 * LAYERS, "Transpose": 0},
    ),
}


def inputs_for(names, batch, length):
    random = np.random.default_rng(0)
    mask = np.ones((batch, length), np.int64)
    # Padding on the left, so that a causal model has queries that see no key.
    mask[-1, :2] = 0
    arrays = {
        "image": random.standard_normal((batch, 8, 5, 6), np.float32),
        "tokens": random.standard_normal((batch, length, 32), np.float32),
        "ids": random.integers(0, 50, (batch, length)),
        "mask": mask,
    }
    return {name: arrays[name] for name in names}


def export_all(folder):
    import torch

    for make, (names, _, _) in MODELS.items():
        torch.manual_seed(0)
        module = make(torch).eval()
        # Fresh parameters are ones, zeros or nearly zero, which would hide mistakes.
        for parameter in module.parameters():
            torch.nn.init.normal_(parameter, std=0.3)
        example = tuple(map(torch.from_numpy, inputs_for(names, 2, 7).values()))
        axes = {name: {0: "batch"} | ({} if name == "image" else {1: "length"}) for name in names}
        for exporter, options in {
            "torchscript": {"dynamo": False, "opset_version": 14, "dynamic_axes": axes},
            "dynamo": {"dynamo": True, "opset_version": 18, "dynamic_shapes": axes},
        }.items():
            path = folder / f"{make.__name__}_{exporter}.onnx"
            torch.onnx.export(module, example, path, input_names=names, **options)


@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
@pytest.mark.parametrize("make", MODELS)
def test_passes_fire_and_outputs_agree(tenon, ort, exported, make, exporter):
    names, passes, counts = MODELS[make]
    model = exported(export_all) / f"{make.__name__}_{exporter}.onnx"

    tenon("opt", model, "-o", "plain.onnx")
    tenon("opt", model, "-o", "fused.onnx", "--target", "cpu", "--report", "report.json")
    report = json.loads((tenon.folder / "report.json").read_text())
    fired = {entry["name"] for entry in report["passes"] if entry["rewrites"]}
    assert {f"{name}_pass" for name in passes} <= fired
    onnx.checker.check_model(tenon.folder / "fused.onnx", full_check=True)

    # The TorchScript exporter fixes the sizes inside nn.MultiheadAttention.
    is_fixed = (make, exporter) == (multihead, "torchscript")
    for sizes in [(2, 7)] if is_fixed else [(2, 7), (1, 12)]:
        inputs = inputs_for(names, *sizes)
        ((name, expected),) = ort(model, inputs).items()
        written = [ort(tenon.folder / file, inputs) for file in ("plain.onnx", "fused.onnx")]
        for actual in [*written, tenon.run(model, inputs)]:
            np.testing.assert_allclose(actual[name], expected, rtol=1e-3, atol=1e-4)

    np.savez(tenon.folder / "inputs.npz", **inputs)
    kernels = tenon.json("bench", model, "--data", "inputs.npz", "--runs", 1)["kernels"]
    launched = [kernel["op"] for kernel in kernels]
    assert {op: launched.count(op) for op in counts} == counts
    fallbacks = {kernel["op"] for kernel in kernels if kernel["backend"] == "reference"}
    assert not fallbacks & set(counts)
