"""Small exports of other architectures than the zoo's go to tensorturbo whole."""

import json

import numpy as np
import pytest

from tests.python.test_accelerators import TURBO, chain, partition

pytestmark = pytest.mark.large

NAMES = ["alexnet", "convnext", "deeplab", "densenet", "inception", "mobilenet_v3", "shufflenet"]
NAMES += ["swin", "unet", "convnext_hf", "llama", "t5", "roberta", "opt", "clip_text", "deberta"]
NAMES += ["whisper", "wav2vec2"]


def vision_models():
    import torch
    from torch import nn
    from torchvision import models

    class UNet(nn.Module):
        def __init__(self):
            super().__init__()
            self.down = nn.Sequential(
                nn.Conv2d(3, 8, 7, padding=3, padding_mode="reflect"),
                nn.InstanceNorm2d(8, affine=True),
                nn.SiLU(),
            )
            self.inner = nn.Sequential(
                nn.AvgPool2d(3, 2, 1, count_include_pad=False),
                nn.GroupNorm(2, 8),
                nn.ConvTranspose2d(8, 8, 16, 2, 7),
            )
            self.out = nn.Sequential(
                nn.Conv2d(16, 64, 3, padding=(1, 2), dilation=(1, 2)),
                nn.PixelShuffle(2),
                nn.Upsample(scale_factor=0.5, mode="bicubic"),
            )

        def forward(self, x):
            x = self.down(x)
            return nn.functional.normalize(self.out(torch.cat([x, self.inner(x)], 1)))

    blocks = [models.convnext.CNBlockConfig(16, 32, 1), models.convnext.CNBlockConfig(32, None, 1)]
    return {
        "alexnet": lambda: nn.Sequential(
            nn.Conv2d(3, 16, 11, 4, 2), nn.ReLU(), nn.LocalResponseNorm(5), nn.MaxPool2d(3, 2)
        ),
        "convnext": lambda: models.ConvNeXt(blocks, layer_scale=1, num_classes=10),
        "deeplab": lambda: nn.Sequential(
            nn.Conv2d(3, 8, 3, 4), models.segmentation.deeplabv3.ASPP(8, [2, 4], 8)
        ),
        "densenet": lambda: models.DenseNet(8, (2, 2), 16, num_classes=10),
        "inception": lambda: nn.Sequential(
            nn.MaxPool2d(3, 4, ceil_mode=True), models.inception.InceptionC(3, 8)
        ),
        "mobilenet_v3": lambda: models.mobilenet_v3_small(num_classes=10),
        "shufflenet": lambda: models.ShuffleNetV2([2, 2, 2], [8, 16, 32, 64, 64], 10),
        "swin": lambda: models.SwinTransformer([4, 4], 16, [2, 2], [2, 2], [3, 3], num_classes=10),
        "unet": UNet,
    }


def transformer_models():
    import torch
    import transformers as hf

    size = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    size |= {"intermediate_size": 64, "vocab_size": 50}
    ids = torch.randint(3, 50, (2, 12))
    mask = torch.ones(2, 12, dtype=torch.int64)
    mask[0, :3] = 0  # Padding on the left leaves a decoder's first rows all masked.
    text = {"input_ids": ids, "attention_mask": mask}
    whisper = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "max_source_positions": 20}
    whisper |= {"encoder_attention_heads": 2, "decoder_attention_heads": 2, "vocab_size": 50}
    wav2vec2 = {"conv_dim": [16] * 3, "conv_kernel": [10, 3, 2], "conv_stride": [5, 2, 2]}
    return {
        "convnext_hf": (
            hf.ConvNextConfig(num_stages=2, hidden_sizes=[16, 32], depths=[1, 1]),
            {"pixel_values": 3000 * torch.randn(1, 3, 32, 32)},
        ),
        "llama": (hf.LlamaConfig(**size, num_key_value_heads=1, use_cache=False), text),
        "t5": (
            hf.T5Config(50, 32, 16, 64, 1, num_heads=2, use_cache=False),
            text | {"decoder_input_ids": ids.flip(1)},
        ),
        "roberta": (hf.RobertaConfig(**size), text),
        "opt": (hf.OPTConfig(**size, ffn_dim=64, use_cache=False), text),
        "clip_text": (hf.CLIPTextConfig(**size), text),
        "deberta": (hf.DebertaV2Config(**size, relative_attention=True), text),
        "whisper": (
            hf.WhisperConfig(**whisper, pad_token_id=0, use_cache=False),
            {"input_features": torch.randn(2, 80, 40), "decoder_input_ids": ids},
        ),
        "wav2vec2": (hf.Wav2Vec2Config(**size, **wav2vec2), {"input_values": torch.randn(1, 2000)}),
    }


def export_all(folder):
    import torch
    import transformers as hf

    class LastState(torch.nn.Module):
        def __init__(self, model, names):
            super().__init__()
            self.model, self.names = model, names

        def forward(self, *inputs):
            return self.model(**dict(zip(self.names, inputs, strict=True)))[0]

    def save(name, model, inputs):
        options = {"input_names": list(inputs), "opset_version": 17, "dynamo": False}
        if name in ("llama", "whisper"):  # Only this exporter follows how they build masks.
            options |= {"opset_version": 18, "dynamo": True, "external_data": False}
        torch.onnx.export(model.eval(), tuple(inputs.values()), folder / f"{name}.onnx", **options)
        np.savez(folder / f"{name}.npz", **{key: value.numpy() for key, value in inputs.items()})

    torch.manual_seed(0)
    for name, make in vision_models().items():
        model, x = make(), torch.randn(2, 3, 64, 64)
        # Untrained statistics would let the activations die away.
        torch.optim.swa_utils.update_bn([x], model)
        save(name, model, {"x": x})
    for name, (config, inputs) in transformer_models().items():
        make = hf.CLIPTextModel._from_config if name == "clip_text" else hf.AutoModel.from_config
        save(name, LastState(make(config, attn_implementation="eager"), list(inputs)), inputs)


@pytest.mark.parametrize("name", NAMES)
def test_an_architecture_is_one_part_and_runs_right(tenon, ort, exported, name):
    model, data = (exported(export_all) / f"{name}.{suffix}" for suffix in ("onnx", "npz"))
    inputs = dict(np.load(data))
    expected = ort(model, inputs)
    parts = partition(tenon, model, *TURBO, "--calibration", data)
    summary = json.dumps([(part["device"], part["ops"][:20]) for part in parts])
    assert [part["device"] for part in parts] == ["tensorturbo"], summary

    def error(actual):
        return max(
            abs(actual[key] - want).max() / abs(want).max() for key, want in expected.items()
        )

    assert error(chain(ort, parts, inputs, expected)) < 1e-4
    assert error(tenon.run(model, data, *TURBO, "--calibration", data)) < 3e-2
