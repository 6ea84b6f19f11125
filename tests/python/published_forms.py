"""Tiny models with random weights, put through the tools that make published ones."""

import sys
from pathlib import Path
from unittest import mock

# The builder takes any layer of width WORDS for the last one.
DEPTH, KV_HEADS, WORDS = 16, 2, 100


def decoder_config(transformers, family):
    sizes = {"vocab_size": WORDS, "hidden_size": 64, "intermediate_size": 96, "head_dim": DEPTH}
    sizes |= {"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": KV_HEADS}
    sizes |= {"max_position_embeddings": 64, "pad_token_id": 0, "initializer_range": 0.2}
    windowed = {"sliding_window": 4}
    long_rope = {"type": "longrope", "short_factor": [1.0] * 8, "long_factor": [2.0] * 8}
    extras = {
        "Phi": {"hidden_size": 128, "head_dim": 32, "partial_rotary_factor": 0.5},
        "Phi3": {"rope_scaling": long_rope, "original_max_position_embeddings": 8},
        "Gemma2": windowed | {"attn_logit_softcapping": 2.0, "query_pre_attn_scalar": DEPTH},
        "Gemma3Text": windowed,
    }
    return getattr(transformers, f"{family}Config")(**sizes | extras.get(family, {}))


def build_decoders(folder, forms):
    """With onnxruntime-genai's builder. A form is "family-precision-provider"."""
    import torch  # noqa: I001 (conda's build needs a newer libstdc++ than PyPI's wheels load)
    import onnxruntime_genai
    import transformers

    sys.path.append(str(Path(onnxruntime_genai.__file__).with_name("models")))
    import builder

    for form in forms:
        family, precision, provider = form.split("-")
        torch.manual_seed(0)
        source = folder / f"{form}.source"
        config = decoder_config(transformers, family)
        transformers.AutoModelForCausalLM.from_config(config).save_pretrained(source)
        # These two want a tokenizer.
        with mock.patch.multiple(
            builder.Model, make_genai_config=mock.DEFAULT, save_processing=mock.DEFAULT
        ):
            builder.create_model(
                "",
                str(source),
                str(folder / form),
                precision,
                provider,
                str(folder / "cache"),
                hf_token="false",
                hf_remote=False,
            )


def diffusion_block(torch):
    """A residual block and a transformer block, spelt as Stable Diffusion's UNet spells them."""
    nn, functional = torch.nn, torch.nn.functional

    class Attention(nn.Module):
        def __init__(self, context_width):
            super().__init__()
            self.q, self.out = nn.Linear(32, 32, bias=False), nn.Linear(32, 32)
            self.k, self.v = (nn.Linear(context_width, 32, bias=False) for _ in range(2))

        def forward(self, x, context):
            def split(t):
                return t.view(x.shape[0], -1, 4, 8).transpose(1, 2)

            parts = split(self.q(x)), split(self.k(context)), split(self.v(context))
            y = functional.scaled_dot_product_attention(*parts)
            return self.out(y.transpose(1, 2).reshape(x.shape[0], -1, 32))

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.convs = nn.ModuleList(nn.Conv2d(32, 32, 3, padding=1) for _ in range(3))
            self.groups = nn.ModuleList(nn.GroupNorm(32 // 4, 32) for _ in range(2))
            self.norms = nn.ModuleList(nn.LayerNorm(32) for _ in range(3))
            self.to_itself, self.across = Attention(32), Attention(24)
            self.up, self.down = nn.Linear(32, 128), nn.Linear(64, 32)
            for parameter in self.parameters():
                parameter.data += torch.randn_like(parameter) / 20

        def forward(self, sample, context):
            x = y = self.convs[0](sample)
            for conv, norm in zip(self.convs[1:], self.groups, strict=True):
                y = conv(functional.silu(norm(y)))
            x = (x + y).permute(0, 2, 3, 1).reshape(sample.shape[0], -1, 32)
            normal = self.norms[0](x)
            x = self.to_itself(normal, normal) + x
            x = self.across(self.norms[1](x), context) + x
            value, gate = self.up(self.norms[2](x)).chunk(2, dim=-1)
            return self.down(value * functional.gelu(gate)) + x

    return Block(), {"sample": torch.randn(2, 32, 4, 4), "context": torch.randn(2, 5, 24)}


def transformer(torch, family):
    import transformers

    tokens = {"input_ids": torch.randint(WORDS, (2, 7))}
    tokens["attention_mask"] = (torch.arange(7) < torch.tensor([[7], [4]])).long()
    targets = {"decoder_input_ids": torch.randint(WORDS, (2, 3))}
    whisper = {"d_model": 32, "num_mel_bins": 8, "max_source_positions": 6, "pad_token_id": 0}
    for side in ("encoder", "decoder"):
        whisper |= {f"{side}_layers": 2, f"{side}_attention_heads": 4, f"{side}_ffn_dim": 48}
    kind, sizes, inputs = {
        "gpt2": ("GPT2", {"n_embd": 32, "n_layer": 2, "n_head": 4}, tokens),
        "t5": (
            "T5",
            {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 2, "num_heads": 4},
            tokens | targets,
        ),
        "bart": ("Whisper", whisper, {"input_features": torch.randn(2, 8, 12)} | targets),
    }[family]
    config = getattr(transformers, f"{kind}Config")(vocab_size=WORDS, use_cache=False, **sizes)

    def causal(length):
        return torch.full((1, 1, length, length), -1e4).triu(1)

    class Positional(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.net = transformers.AutoModel.from_config(config)

        def forward(self, *arguments):
            named = dict(zip(inputs, arguments, strict=True))
            # The masks that these two would make cannot be traced.
            if family == "gpt2":
                named["attention_mask"] = causal(7) - 1e4 * (1 - arguments[1][:, None, None])
            elif family == "bart":
                named["decoder_attention_mask"] = causal(3)
            return self.net(**named).last_hidden_state

    return Positional(), inputs


def fuse(folder, families):
    """With onnxruntime's transformers optimizer, as optimum does. A family is its model type."""
    import numpy as np
    import torch
    from onnxruntime.transformers import optimizer

    for family in families:
        torch.manual_seed(0)
        module, inputs = diffusion_block(torch) if family == "unet" else transformer(torch, family)
        source = str(folder / f"{family}.source.onnx")
        torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            source,
            input_names=list(inputs),
            output_names=["y"],
            dynamic_axes={name: {0: "batch"} for name in inputs},
            opset_version=17,
            dynamo=False,
        )
        options = optimizer.FusionOptions(family)
        # That fusion of the optimizer's fails with this version of NumPy.
        options.enable_attention = family != "unet"
        fused = optimizer.optimize_model(source, family, 4, 32, options, opt_level=0)
        fused.save_model_to_file(str(folder / f"{family}.onnx"))
        np.savez(folder / f"{family}.npz", **{name: x.numpy() for name, x in inputs.items()})
