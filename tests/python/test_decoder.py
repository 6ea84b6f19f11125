"""A language model with a key/value cache meets a new shape at every token, the first one empty."""

import numpy as np
import onnxruntime
import pytest

CHECKPOINT = "distilbert/distilgpt2"
LAYERS, HEADS, HEAD_SIZE = 6, 12, 64
CACHES = [f"{kind}{layer}" for layer in range(LAYERS) for kind in ("key", "value")]


def export_distilgpt2(folder):
    import torch
    import transformers

    class Step(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.net = transformers.GPT2LMHeadModel.from_pretrained(
                CHECKPOINT, attn_implementation="eager"
            )

        def forward(self, ids, *past):
            cache = transformers.DynamicCache()
            for layer in range(LAYERS):
                cache.update(past[2 * layer], past[2 * layer + 1], layer)
            # The library's own mask uses vmap, which cannot be traced.
            seen = torch.arange(past[0].shape[2] + ids.shape[1])
            position = seen[past[0].shape[2] :]
            mask = torch.where(seen <= position[:, None], 0.0, torch.finfo(torch.float32).min)
            result = self.net(
                ids,
                past_key_values=cache,
                attention_mask=mask[None, None],
                position_ids=position[None],
            )
            return result.logits, *(
                t for pair in result.past_key_values.to_legacy_cache() for t in pair
            )

    axes = {"ids": {0: "batch", 1: "sequence"}} | {
        f"past_{name}": {0: "batch", 2: "past"} for name in CACHES
    }
    torch.onnx.export(
        Step().eval(),
        (
            torch.ones(1, 3, dtype=torch.int64),
            *(torch.zeros(1, HEADS, 2, HEAD_SIZE) for _ in CACHES),
        ),
        folder / "model.onnx",
        input_names=list(axes),
        output_names=["logits", *CACHES],
        dynamic_axes=axes,
        opset_version=17,
        dynamo=False,
    )


def decode(step):
    """Greedily, after "The meaning of life is"."""
    feeds = {f"past_{name}": np.zeros((1, HEADS, 0, HEAD_SIZE), np.float32) for name in CACHES}
    feeds["ids"] = np.array([[464, 3616, 286, 1204, 318]])
    tokens = []
    while len(tokens) < 64:
        outputs = step(feeds)
        tokens.append(int(outputs["logits"][0, -1].argmax()))
        feeds = {f"past_{name}": outputs[name] for name in CACHES} | {
            "ids": np.array([tokens[-1:]])
        }
    return tokens


def in_onnxruntime(model):
    session = onnxruntime.InferenceSession(str(model))
    names = ["logits", *CACHES]
    return lambda feeds: dict(zip(names, session.run(names, feeds), strict=True))


@pytest.mark.large
def test_distilgpt2_decodes_the_same_text_from_an_empty_cache(tenon, exported):
    model = exported(export_distilgpt2) / "model.onnx"
    expected = decode(in_onnxruntime(model))
    assert len(set(expected)) > 5
    tenon("opt", model, "-o", "small.onnx")
    assert decode(in_onnxruntime(tenon.folder / "small.onnx")) == expected
    assert decode(lambda feeds: tenon.run(model, feeds)) == expected
