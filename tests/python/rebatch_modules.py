"""Tiny PyTorch modules, exported at a fixed batch, with what they give at other batches."""

import json
import warnings

import numpy as np
import torch
import torch.nn.functional as F  # noqa: N812
from torch import nn

IMAGE, SEQUENCE = (4, 8, 8), (5, 8)
BATCHES = (1, 3)
MODULES = {}


class Module(nn.Module):
    """forward(self, *inputs) with the given layers and parameters as attributes."""

    def __init__(self, forward, parts):
        super().__init__()
        self.run = forward
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *inputs):
        return self.run(self, *inputs)


def module(*shapes, parts=dict, axis=0, mixes=False):
    """Registers a forward function. A shape lacks the batch, which goes on `axis`."""

    def register(forward):
        MODULES[forward.__name__] = (forward, parts, shapes, axis, mixes)

    return register


def parameter(*shape):
    return nn.Parameter(torch.randn(*shape))


def encoder(**options):
    return nn.TransformerEncoderLayer(8, 2, 16, dropout=0, **options)


def decoder(**options):
    return nn.TransformerDecoderLayer(8, 2, 16, dropout=0, **options)


@module(IMAGE, parts=lambda: {"c": nn.Conv2d(4, 3, 3), "f": nn.Linear(27, 2)})
def lenet(m, x):
    return m.f(F.max_pool2d(m.c(x).relu(), 2).view(x.size(0), -1)).log_softmax(1)


@module(IMAGE, parts=lambda: {"f": nn.Linear(4, 4), "n": nn.BatchNorm2d(4)})
def squeeze_and_excite(m, x):
    b, c = x.shape[:2]
    return m.n(x) * m.f(F.adaptive_avg_pool2d(x, 1).view(b, c)).sigmoid().view(b, c, 1, 1)


@module(IMAGE, parts=lambda: {"c": nn.Conv2d(4, 4, 1, groups=2)})
def channel_shuffle(m, x):
    b, c, h, w = x.shape
    return m.c(x.view(b, 2, c // 2, h, w).transpose(1, 2).reshape(b, c, h, w))


@module(IMAGE)
def pixel_shuffle(m, x):
    return F.pixel_unshuffle(F.pixel_shuffle(x, 2).tanh(), 4)


@module(IMAGE, parts=lambda: {"n": nn.GroupNorm(2, 4)})
def group_norm(m, x):
    return F.silu(m.n(x))


@module(IMAGE, parts=lambda: {"c": nn.Conv2d(4, 2, 3, 2, 1)})
def interpolate(m, x):
    return torch.cat([x, F.interpolate(m.c(x), size=x.shape[2:], mode="bilinear")], 1)


@module(IMAGE, parts=lambda: {"c": nn.Conv2d(6, 2, 1)})
def coordinate_channels(m, x):
    grid = torch.stack(torch.meshgrid(torch.arange(8.0), torch.arange(8.0), indexing="ij"))
    return m.c(torch.cat([x, grid.repeat(x.size(0), 1, 1, 1)], 1))


@module(IMAGE, parts=lambda: {"c": nn.Conv2d(4, 10, 1)})
def detection_head(m, x):
    y = m.c(x).view(x.size(0), 2, 5, 8, 8).permute(0, 1, 3, 4, 2).sigmoid()
    y[..., :2] = y[..., :2] * 2 - 0.5
    return y.reshape(x.size(0), -1, 5)


@module((3, *IMAGE), parts=lambda: {"c": nn.Conv2d(4, 2, 3), "r": nn.GRU(2, 3, batch_first=True)})
def frames_of_a_video(m, x):
    return m.r(m.c(x.flatten(0, 1)).mean((2, 3)).view(x.size(0), 3, 2))[0][:, -1]


@module(IMAGE)
def gram_matrix(m, x):
    return torch.bmm(x.flatten(2), x.flatten(2).transpose(1, 2))


@module(SEQUENCE, parts=lambda: {"r": nn.LSTM(8, 3, batch_first=True)})
def lstm_batch_first(m, x):
    return m.r(x)[0]


@module(SEQUENCE, parts=lambda: {"r": nn.LSTM(8, 3, 2, bidirectional=True)}, axis=1)
def lstm_time_first(m, x):
    return m.r(x)[0]


@module(SEQUENCE, parts=lambda: {"r": nn.GRU(8, 3, 2, batch_first=True, bidirectional=True)})
def last_states_of_a_gru(m, x):
    state = m.r(x)[1]
    return torch.cat([state[-2], state[-1]], 1)


@module(SEQUENCE, parts=lambda: {"r": nn.RNN(8, 3, batch_first=True), "h": parameter(1, 1, 3)})
def learned_state(m, x):
    return m.r(x, m.h.expand(1, x.size(0), 3).contiguous())[0]


@module((3, 8), parts=lambda: {"r": nn.LSTMCell(8, 3)})
def zero_state(m, x):
    state = (torch.zeros(x.size(0), 3), torch.zeros(x.size(0), 3))
    for step in x.unbind(1):
        state = m.r(step, state)
    return state[0]


@module(IMAGE, parts=lambda: {"c": nn.Conv2d(4, 2, 3), "r": nn.LSTM(12, 4), "f": nn.Linear(4, 3)})
def crnn(m, x):
    y = m.r(m.c(x).flatten(1, 2).permute(2, 0, 1))[0]
    t, b, h = y.shape
    return m.f(y.view(t * b, h)).view(t, b, -1).transpose(0, 1)


@module(SEQUENCE, parts=lambda: {"a": nn.MultiheadAttention(8, 2, batch_first=True)})
def attention_batch_first(m, x):
    return m.a(x, x, x)


@module(SEQUENCE, parts=lambda: {"a": nn.MultiheadAttention(8, 4)}, axis=1)
def attention_time_first(m, x):
    return m.a(x, x, x, need_weights=False)[0]


@module(SEQUENCE, (5,), parts=lambda: {"a": nn.MultiheadAttention(8, 2, batch_first=True)})
def attention_with_padding(m, x, padding):
    return m.a(x, x, x, key_padding_mask=padding)[0]


@module(
    SEQUENCE,
    parts=lambda: {"a": nn.MultiheadAttention(8, 2, batch_first=True), "q": parameter(1, 1, 8)},
)
def attention_pool(m, x):
    return m.a(m.q.repeat(x.size(0), 1, 1), x, x)[0][:, 0]


@module(SEQUENCE, parts=lambda: {"f": nn.Linear(8, 24)})
def causal_attention(m, x):
    b, t, c = x.shape
    q, k, v = (y.view(b, t, 2, 4).transpose(1, 2) for y in m.f(x).split(c, 2))
    return F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).reshape(b, t, c)


@module(SEQUENCE, parts=lambda: {"e": encoder(batch_first=True, norm_first=True)})
def transformer_encoder(m, x):
    return m.e(x).mean(1)


@module(SEQUENCE, (3, 8), parts=lambda: {"d": decoder(batch_first=True)})
def transformer_decoder(m, x, memory):
    return m.d(x, memory, tgt_mask=torch.full((5, 5), -1e4).triu(1))


@module(
    IMAGE,
    parts=lambda: {
        "c": nn.Conv2d(4, 8, 4, 4),
        "token": parameter(1, 1, 8),
        "places": parameter(1, 5, 8),
        "e": encoder(batch_first=True),
    },
)
def class_token(m, x):
    patches = m.c(x).flatten(2).transpose(1, 2)
    return m.e(torch.cat([m.token.expand(x.size(0), -1, -1), patches], 1) + m.places)[:, 0]


@module(IMAGE, parts=lambda: {"c": nn.Conv2d(4, 8, 4, 4), "q": parameter(3, 8), "d": decoder()})
def object_queries(m, x):
    queries = m.q.unsqueeze(1).repeat(1, x.size(0), 1)
    return m.d(queries, m.c(x).flatten(2).permute(2, 0, 1)).transpose(0, 1)


@module((4, 4, 8), parts=lambda: {"f": nn.Linear(8, 8), "mask": parameter(4, 4, 4)})
def shifted_windows(m, x):
    b = x.size(0)
    y = x.roll((-1, -1), (1, 2)).view(b, 2, 2, 2, 2, 8).transpose(2, 3).reshape(-1, 4, 8)
    y = m.f(y).view(-1, 4, 2, 4).transpose(1, 2)
    scores = (y @ y.transpose(2, 3)).view(b, 4, 2, 4, 4) + m.mask[None, :, None]
    y = (scores.view(-1, 2, 4, 4).softmax(-1) @ y).transpose(1, 2).reshape(-1, 4, 8)
    return y.view(b, 2, 2, 2, 2, 8).transpose(2, 3).reshape(b, 4, 4, 8)


@module(SEQUENCE, parts=lambda: {"w": parameter(2, 8, 3)})
def einsum(m, x):
    y = torch.einsum("btc,hcd->hbtd", x, m.w)
    return torch.einsum("hbtd,hbsd->bts", y, y)


@module(SEQUENCE, parts=lambda: {"e": nn.Embedding(8, 4), "p": nn.Embedding(5, 4)})
def embeddings(m, x):
    return m.e(x.argmax(2)) + m.p(torch.arange(5).expand(x.size(0), 5))


@module(SEQUENCE)
def top_tokens(m, x):
    return x.gather(1, x.sum(2).topk(2).indices[..., None].expand(-1, -1, 8))


@module(SEQUENCE)
def token_of_each_sample(m, x):
    return x[torch.arange(x.size(0)), x[..., 0].argmax(1)]


@module(SEQUENCE, SEQUENCE, parts=lambda: {"f": nn.Linear(8, 3)})
def twin_towers(m, a, b):
    first, second = m.f(torch.cat([a, b])).tanh().chunk(2)
    return first * second


@module(SEQUENCE, parts=lambda: {"f": nn.Linear(8, 3)})
def rows_of_all_samples(m, x):
    return m.f(x.view(-1, 8))


@module(SEQUENCE, mixes=True)
def softmax_over_the_batch(m, x):
    return x.softmax(0) * x


@module(SEQUENCE, mixes=True)
def scaled_by_the_largest(m, x):
    return x / x.abs().max()


@module((8,), mixes=True)
def similarities(m, x):
    return (x @ x.T).softmax(1) @ x


@module(SEQUENCE, parts=lambda: {"r": nn.GRU(8, 3)}, mixes=True)
def batch_taken_for_time(m, x):
    return m.r(x)[0]


def export(folder, name, batch, dynamo=False):
    """Writes NAME.onnx, NAME.json, and NAME.N.npz with the inputs and outputs at each batch N."""
    forward, parts, shapes, axis, mixes = MODULES[name]
    torch.manual_seed(0)
    model = Module(forward, parts()).eval()

    def shape_at(shape, size):
        return (*shape[:axis], size, *shape[axis:])

    def inputs_at(size):
        return {f"x{i}": torch.randn(shape_at(shape, size)) for i, shape in enumerate(shapes)}

    for size in BATCHES:
        inputs = inputs_at(size)
        results = model(*inputs.values())
        results = results if isinstance(results, tuple) else (results,)
        outputs = {f"y{i}": result.detach() for i, result in enumerate(results)}
        np.savez(folder / f"{name}.{size}.npz", **inputs, **outputs)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model,
            tuple(inputs_at(batch).values()),
            folder / f"{name}.onnx",
            input_names=list(inputs),
            output_names=list(outputs),
            opset_version=18 if dynamo else 17,
            dynamo=dynamo,
            external_data=False,
            verbose=False,
        )
    sizes = {f"x{i}": shape_at(shape, "n") for i, shape in enumerate(shapes)}
    facts = {"shapes": sizes, "axis": axis, "mixes": mixes}
    (folder / f"{name}.json").write_text(json.dumps(facts))


def export_all(folder, batch):
    for name in MODULES:
        export(folder, name, batch)
