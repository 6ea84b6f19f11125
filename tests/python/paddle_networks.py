"""Whole networks, written with Paddle's layers as its users write them."""

import paddle
from paddle import nn

from tests.python.paddle_inputs import real


def cnn():
    def unit(channels, out, kernel, activation, **settings):
        convolution = nn.Conv2D(channels, out, kernel, bias_attr=False, **settings)
        norm = nn.BatchNorm2D(out)
        for tensor in (norm.weight, norm.bias, norm._mean, norm._variance):
            tensor.set_value(real(out, low=0.5, high=1.5).value)
        return nn.Sequential(convolution, norm, activation)

    return nn.Sequential(
        unit(3, 8, 3, nn.Hardswish(), stride=2, padding=1),
        unit(8, 8, 3, nn.ReLU6(), groups=8, padding=1),
        nn.MaxPool2D(2),
        nn.Conv2D(8, 16, 1, bias_attr=nn.initializer.Normal()),
        nn.ReLU(),
        nn.AdaptiveAvgPool2D(1),
        nn.Flatten(),
        nn.Dropout(),
        nn.Linear(16, 5, bias_attr=nn.initializer.Normal()),
        nn.Softmax(),
    )


def encoder():
    class Encoder(nn.Layer):
        """ERNIE's structure."""

        def __init__(self):
            super().__init__()
            self.words, self.places = nn.Embedding(20, 16, padding_idx=0), nn.Embedding(12, 16)
            self.norm, self.pooler = nn.LayerNorm(16), nn.Linear(16, 16)
            bias = paddle.ParamAttr(initializer=nn.initializer.Normal(0, 0.1))
            layer = nn.TransformerEncoderLayer(16, 2, 32, activation="gelu", bias_attr=bias)
            self.layers = nn.TransformerEncoder(layer, 2)

        def forward(self, x):
            ones = paddle.ones_like(x)
            y = self.norm(self.words(x) + self.places(ones.cumsum(1) - ones))
            y = self.layers(y, (x == 0).astype("float32").unsqueeze([1, 2]) * -1e4)
            return y, paddle.tanh(self.pooler(y[:, 0]))

    return Encoder()
