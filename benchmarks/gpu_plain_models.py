"""ResNet-50 and BERT-base in plain PyTorch, for a machine without torchvision or transformers."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from benchmarks import make_zoo


def conv_norm(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            conv_norm(inputs, width, 1),
            nn.ReLU(inplace=True),
            conv_norm(width, width, 3, stride),
            nn.ReLU(inplace=True),
            conv_norm(width, 4 * width, 1),
        )
        self.skip = (
            nn.Identity() if inputs == 4 * width else conv_norm(inputs, 4 * width, 1, stride)
        )

    def forward(self, x: Tensor) -> Tensor:
        return (self.branch(x) + self.skip(x)).relu_()


def resnet50() -> make_zoo.Case:
    layers = [conv_norm(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    channels = 64
    for stage, blocks in enumerate((3, 4, 6, 3)):
        for block in range(blocks):
            layers.append(Bottleneck(channels, 64 << stage, 2 if stage and not block else 1))
            channels = 256 << stage
    module = nn.Sequential(
        *layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000)
    )
    return make_zoo.Case(module, {"input": make_zoo.images(1, 3, 224, 224)}, ["logits"])


VOCABULARY, WIDTH, HEADS, LAYERS = 30522, 768, 12, 12


class EncoderLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.projections = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in "qkv")
        self.out = nn.Linear(WIDTH, WIDTH)
        self.feed = nn.Sequential(
            nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH, 1e-12) for _ in range(2))

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        heads = (*x.shape[:2], HEADS, WIDTH // HEADS)
        q, k, v = (project(x).view(heads).transpose(1, 2) for project in self.projections)
        mixed = nn.functional.scaled_dot_product_attention(q, k, v, mask)
        x = self.norms[0](x + self.out(mixed.transpose(1, 2).reshape(x.shape)))
        return self.norms[1](x + self.feed(x))


class Bert(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.places, self.kinds = (nn.Embedding(n, WIDTH) for n in (VOCABULARY, 512, 2))
        self.norm = nn.LayerNorm(WIDTH, 1e-12)
        self.layers = nn.ModuleList(EncoderLayer() for _ in range(LAYERS))
        self.pooler = nn.Linear(WIDTH, WIDTH)

    def forward(self, ids: Tensor, mask: Tensor, kinds: Tensor) -> tuple[Tensor, Tensor]:
        places = torch.arange(ids.shape[1], device=ids.device)
        x = self.norm(self.words(ids) + self.kinds(kinds) + self.places(places))
        hidden = (1 - mask[:, None, None].to(x.dtype)) * torch.finfo(x.dtype).min
        for layer in self.layers:
            x = layer(x, hidden)
        return x, self.pooler(x[:, 0]).tanh()


def bert() -> make_zoo.Case:
    inputs = make_zoo.tokens(VOCABULARY)
    inputs["token_type_ids"] = inputs["input_ids"] % 2
    axes = make_zoo.batch_and_sequence(*inputs, "last_hidden_state") | {
        "pooler_output": {0: "batch"}
    }
    return make_zoo.Case(Bert(), inputs, ["last_hidden_state", "pooler_output"], 17, axes)


MODELS: dict[str, Callable[[], make_zoo.Case]] = {"resnet50": resnet50, "bert-base": bert}
