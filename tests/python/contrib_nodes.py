"""Seeded nodes of ONNX Runtime's float operators, over their attributes and optional operands."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Draw:
    """Draws one node. A size that is a string is left open in half of the models."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.open_sizes = seed % 2 == 0
        self.opset = [11, 14, 17, 21, 23][seed % 5]
        self.sizes = {"b": self.pick(1, 2, 3), "s": self.pick(1, 3, 5), "p": self.pick(0, 2, 4)}
        self.inputs, self.weights, self.feeds = [], [], {}
        # Indexes the part of the result `y` that has a meaning.
        self.specified = ...

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def flip(self):
        return self.pick(True, False)

    def shape(self, *sizes):
        return [self.sizes.get(size, size) for size in sizes]

    def feed(self, array, *sizes):
        name = f"x{len(self.inputs)}"
        declared = sizes if self.open_sizes else array.shape
        element = helper.np_dtype_to_tensor_dtype(array.dtype)
        self.inputs.append(helper.make_tensor_value_info(name, element, declared))
        self.feeds[name] = array
        return name

    def floats(self, *sizes):
        return self.feed(self.rng.standard_normal(self.shape(*sizes), np.float32), *sizes)

    def ints(self, low, high, *sizes, dtype=np.int32):
        return self.feed(
            np.asarray(self.rng.integers(low, high, self.shape(*sizes)), dtype), *sizes
        )

    def constant(self, array):
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def weight(self, *shape):
        return self.constant(self.rng.standard_normal(shape, np.float32) / 2)

    def maybe(self, make, *arguments):
        return make(*arguments) if self.flip() else ""

    def some(self, **choices):
        """About half of these attributes, each with one of its choices."""
        return {name: self.pick(*values) for name, values in choices.items() if self.flip()}

    def model(self, op, inputs, outputs=("y",), **attributes):
        domain = "" if op == "SimplifiedLayerNormalization" else "com.microsoft"
        node = helper.make_node(op, inputs, outputs, domain=domain, **attributes)
        results = [onnx.ValueInfoProto(name=name) for name in outputs if name]
        if "scores" in outputs:
            # onnxruntime does not work out its type.
            results[-1].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
        graph = helper.make_graph([node], op, self.inputs, results, self.weights)
        imports = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=imports, ir_version=10)


def gelu(d):
    op = d.pick("Gelu", "BiasGelu", "FastGelu", "QuickGelu")
    inputs = [d.floats(*d.pick(["b", "s", 6], ["b", 6]))]
    if op == "BiasGelu" or (op == "FastGelu" and d.flip()):
        inputs.append(d.weight(6))
    return d.model(op, inputs, **(d.some(alpha=[1.0, -0.5]) if op == "QuickGelu" else {}))


def simplified_norm(d):
    axis = d.pick(-1, 1, 2)
    inputs = [d.floats("b", 3, 8), d.weight(*[1, 3, 8][axis:])]
    outputs = d.pick(["y"], ["y", "inverse"])
    return d.model(
        "SimplifiedLayerNormalization", inputs, outputs, axis=axis, **d.some(epsilon=[0.5])
    )


def skip_norm(d):
    centres = d.flip()
    x, skip = d.pick(("bs", "bs"), ("bs", "s"), ("bs", [1, "s"]), ("s", "s"))
    inputs = [d.floats(*x, 8), d.floats(*skip, 8), d.weight(8)]
    inputs += [d.maybe(d.weight, 8) for _ in range(1 + centres)]
    outputs = d.pick(["y"], ["y", "", "", "sum"], ["y", "mean", "inverse", "sum"])
    op = "SkipLayerNormalization" if centres else "SkipSimplifiedLayerNormalization"
    return d.model(op, inputs, outputs, **d.some(epsilon=[0.5]))


def embed_norm(d):
    segments = d.flip()
    inputs = [d.ints(0, 9, "b", "s"), d.ints(0, 2, "b", "s") if segments else ""]
    inputs += [d.weight(9, 8), d.weight(7, 8), d.weight(2, 8) if segments else ""]
    inputs += [d.weight(8), d.weight(8), d.maybe(d.ints, 0, 3, "b", "s")]
    inputs.append(d.maybe(d.ints, 0, 7, d.pick("b", 1), "s"))
    outputs = d.pick(["y", "lengths"], ["y", "lengths", "sum"])
    return d.model("EmbedLayerNormalization", inputs, outputs, **d.some(epsilon=[0.5]))


def fused_matmul(d):
    rank = d.pick(2, 3, 4)
    attributes = d.some(alpha=[0.5], transA=[0, 1], transB=[0, 1])
    if rank > 2:
        attributes |= d.some(transBatchA=[1], transBatchB=[1])

    def factor(name, rows, columns):
        if attributes.get(f"trans{name}"):
            rows, columns = columns, rows
        batch = ["b", 2][: rank - 2]
        if attributes.get(f"transBatch{name}"):
            return d.floats(rows, *batch, columns)
        return d.floats(*batch, rows, columns)

    return d.model("FusedMatMul", [factor("A", "s", 4), factor("B", 4, 6)], **attributes)


def fused_gemm(d):
    activation, parameters = d.pick(
        *[(name, []) for name in ("Relu", "Sigmoid", "Softplus", "Softsign", "Tanh")],
        *[(name, ["alpha"]) for name in ("Elu", "LeakyRelu", "ThresholdedRelu")],
        *[
            (name, ["alpha", "beta"])
            for name in ("HardSigmoid", "ScaledTanh", "ParametricSoftplus")
        ],
        ("Selu", ["alpha", "gamma"]),
    )
    attributes = d.some(alpha=[0.5], beta=[2.0], transA=[1], transB=[1])
    attributes |= {f"activation_{name}": d.pick(0.3, 0.7) for name in parameters}
    a = d.floats(4, "s") if "transA" in attributes else d.floats("s", 4)
    b = d.weight(6, 4) if "transB" in attributes else d.weight(4, 6)
    return d.model("FusedGemm", [a, b, d.maybe(d.weight, 6)], activation=activation, **attributes)


def fused_conv(d):
    activation, parameters = d.pick(
        *[(name, []) for name in ("Relu", "Sigmoid", "Tanh")],
        ("LeakyRelu", [0.3]),
        ("Clip", [-0.5, 1.0]),
        ("HardSigmoid", [0.3, 0.4]),
    )
    group, stride = d.pick(1, 2), d.pick(1, 2)
    attributes = d.pick({"pads": [1, 1, 1, 1]}, {"auto_pad": "SAME_UPPER"})
    attributes |= {"activation_params": parameters} if parameters else {}
    inputs = [d.floats("b", 4, 6, 6), d.weight(6, 4 // group, 3, 3), d.maybe(d.weight, 6)]
    inputs.append(d.maybe(d.floats, "b", 6, 6 // stride, 6 // stride))
    strides = [stride, stride]
    return d.model(
        "FusedConv", inputs, activation=activation, group=group, strides=strides, **attributes
    )


def rotary_embedding(d):
    turned = d.pick(8, 4)
    attributes = d.some(interleaved=[0, 1], scale=[2.0])
    if turned < 8 or d.flip():
        attributes |= {"num_heads": 3} | (
            {} if turned == 8 and d.flip() else {"rotary_embedding_dim": turned}
        )
    x = d.floats(*d.pick(["b", "s", 24], ["b", 3, "s", 8]))
    positions = d.ints(0, 7, *d.pick([1], ["b", "s"]), dtype=np.int64)
    tables = [d.weight(12, turned // 2) for _ in range(2)]
    return d.model("RotaryEmbedding", [x, positions, *tables], **attributes)


def key_mask(d, *kinds):
    """Over the `t` keys. It may hide them all."""
    kind = d.pick("none", "lengths", "keys", "queries", *kinds)
    d.sizes["2b"] = 2 * d.sizes["b"]
    if kind in ("lengths", "bounds"):
        return d.ints(0, d.sizes["t"] + 1, "b" if kind == "lengths" else "2b")
    shapes = {"keys": ["b", "t"], "queries": ["b", "s", "t"], "broadcast": ["b", 1]}
    return d.ints(0, 3, *shapes[kind]) if kind in shapes else ""


def attention_options(d):
    return d.some(scale=[0.3], unidirectional=[0, 1], mask_filter_value=[-3.0, -3.4028235e38])


def score_bias(d, heads):
    return d.maybe(d.floats, d.pick("b", 1), d.pick(heads, 1), "s", "t")


def attention(d):
    heads, has_past = d.pick(1, 3), d.flip()
    d.sizes["t"] = d.sizes["s"] + has_past * d.sizes["p"]
    attributes, columns = attention_options(d), 12 * heads
    if not has_past and d.flip():
        attributes["qkv_hidden_sizes"], columns = [4 * heads, 4 * heads, 2 * heads], 10 * heads
    inputs = [d.floats("b", "s", 6), d.weight(6, columns), d.weight(columns)]
    inputs.append(key_mask(d, "bounds", "broadcast"))
    inputs += [d.floats(2, "b", heads, "p", 4)] if has_past else ["", score_bias(d, heads)]
    outputs = ["y", "present"] if has_past or (columns == 12 * heads and d.flip()) else ["y"]
    return d.model("Attention", inputs, outputs, num_heads=heads, **attributes)


def quantized_attention(d):
    heads, has_past, element = d.pick(1, 3), d.flip(), d.pick(np.int8, np.uint8)
    d.sizes["t"] = d.sizes["s"] + has_past * d.sizes["p"]
    columns = 12 * heads
    per_column = d.pick([], [columns])

    # Small numbers, since some of onnxruntime's kernels saturate the sum of two products.
    def weights(*shape):
        return d.constant(np.asarray(d.rng.integers(0, 40, shape), element))

    inputs = [d.ints(0, 60, "b", "s", 6, dtype=np.uint8), weights(6, columns), d.weight(columns)]
    inputs.append(d.feed(np.array(0.02, np.float32)))
    inputs.append(d.constant(np.asarray(d.rng.uniform(0.01, 0.02, per_column), np.float32)))
    inputs += [key_mask(d), d.maybe(d.constant, np.array(30, np.uint8))]
    inputs.append(d.maybe(weights, *per_column))
    inputs.append(d.floats(2, "b", heads, "p", 4) if has_past else "")
    outputs = ["y", "present"] if has_past else ["y"]
    return d.model("QAttention", inputs, outputs, num_heads=heads, **attention_options(d))


def multi_head_attention(d):
    heads, form = d.pick(1, 3), d.pick("self", "past", "cross", "cached")
    d.sizes["k"] = d.sizes["s"] if form in ("self", "past") else d.pick(2, 6)
    d.sizes["t"] = d.sizes["k"] + (form == "past") * d.sizes["p"]
    depth = 4 if form in ("past", "cached") else d.pick(4, 2)
    inputs = [d.floats("b", "s", 4 * heads)]
    for size in (4, depth):
        inputs.append(
            d.floats(*(["b", heads, "k", size] if form == "cached" else ["b", "k", size * heads]))
        )
    inputs += [d.maybe(d.weight, (8 + depth) * heads), key_mask(d), score_bias(d, heads)]
    if form == "past":
        inputs += [d.floats("b", heads, "p", 4) for _ in range(2)]
    outputs = ["y"]
    if form == "past" or (form != "cached" and d.flip()):
        outputs += ["keys", "values", *d.pick([], ["scores"])]
    return d.model("MultiHeadAttention", inputs, outputs, num_heads=heads, **attention_options(d))


def group_query_attention(d):
    heads, kv_heads, depth = *d.pick((1, 1), (4, 2), (3, 1), (2, 2)), 16
    stage = d.pick("prompt", "token", "chunk")
    sizes = d.sizes
    # onnxruntime takes several tokens after a past only in a batch of one.
    sizes |= {"prompt": {"p": 0}, "token": {"s": 1, "p": 4}, "chunk": {"b": 1, "p": 3}}[stage]
    sizes["t"] = sizes["p"] + sizes["s"]
    # Shorter entries are padded on the right.
    tokens = d.rng.integers(1, sizes["t"] + 1, sizes["b"])
    tokens[0] = sizes["t"]
    sizes["rows"] = d.pick(sizes["p"], 12)

    if d.flip():
        inputs = [d.floats("b", "s", (heads + 2 * kv_heads) * depth), "", ""]
    else:
        inputs = [d.floats("b", "s", count * depth) for count in (heads, kv_heads, kv_heads)]
    has_past = stage != "prompt" or d.flip()
    inputs += [d.floats("b", kv_heads, "rows", depth) if has_past else "" for _ in range(2)]
    inputs.append(d.feed(tokens.astype(np.int32) - 1, "b"))
    inputs.append(d.pick(d.feed, d.constant)(np.array(sizes["t"], np.int32)))
    attributes = d.some(scale=[0.3], softcap=[0.0, 2.0], smooth_softmax=[0, 1])
    attributes |= d.pick({}, {"causal": 0}, *[{"local_window_size": size} for size in (1, 2, 3)])
    if "local_window_size" in attributes and stage == "prompt":
        # onnxruntime's two kernels put the window of a padding query in different places.
        d.specified = np.arange(sizes["s"]) < tokens[:, None]
    if d.flip():
        attributes |= {"do_rotary": 1} | d.some(rotary_interleaved=[0, 1])
        inputs += [d.weight(12, 8), d.weight(12, 8)]
        inputs.append(d.ints(0, 7, "b", "s", dtype=np.int64) if d.flip() else "")
    else:
        inputs += ["", "", ""]
    inputs += [score_bias(d, heads), d.maybe(d.weight, heads)]
    if has_past and sizes["rows"] == 12 and "causal" not in attributes and d.flip():
        counts = np.minimum(tokens, d.rng.integers(1, sizes["s"] + 1, sizes["b"]))
        inputs += ["", "", "", "", d.feed(counts.astype(np.int32), "b")]
        d.specified = np.arange(sizes["s"]) < counts[:, None]
    outputs = ["y", "keys", "values"]
    return d.model(
        "GroupQueryAttention", inputs, outputs, num_heads=heads, kv_num_heads=kv_heads, **attributes
    )


# With the number of seeds that each is tried on.
MAKERS = {
    gelu: 12,
    simplified_norm: 8,
    skip_norm: 16,
    embed_norm: 10,
    fused_matmul: 16,
    fused_gemm: 30,
    fused_conv: 16,
    rotary_embedding: 16,
    attention: 30,
    quantized_attention: 16,
    multi_head_attention: 40,
    group_query_attention: 50,
}
