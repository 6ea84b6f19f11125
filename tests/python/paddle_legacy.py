"""Makes Paddle 3 write the ProgramDesc operators of Paddle 1 and 2."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn, static


def is_pir():
    return paddle.framework.in_pir_mode()


def raw(kind, inputs, outputs="Out", **attributes):
    """An operator of a ProgramDesc that Paddle's Python no longer writes. Returns its results."""
    block = static.default_main_program().current_block()
    results = {
        slot: block.create_var(name=paddle.utils.unique_name.generate(kind), dtype="float32")
        for slot in outputs.split()
    }
    block.append_op(type=kind, inputs=inputs, outputs=results, attrs=attributes)
    return list(results.values()) if len(results) > 1 else results[outputs]


def restore_legacy_functions():
    """Paddle 3.3 still runs these operators, but its Python functions for them build only PIR."""

    def simple(kind, slots="X", result="Out", **defaults):
        def function(*arguments, name=None, **settings):
            operands = dict(zip(slots.split(), arguments, strict=False))
            listed = dict(zip(defaults, arguments[len(operands) :], strict=False))
            return raw(kind, operands, result, **(defaults | listed | settings))

        return function

    def reduction(kind, axes="dim", keep="keep_dim"):
        def function(x, axis=None, keepdim=False, **_):
            if kind == "reduce_sum" and x.dtype in (paddle.bool, paddle.int32):
                x = x.astype("int64")
            settings = {
                axes: np.atleast_1d(range(x.ndim) if axis is None else axis).tolist(),
                keep: keepdim,
            }
            return raw(kind, {"X": x}, reduce_all=axis is None, **settings)

        return function

    def search(kind):
        return lambda x, axis=None, keepdim=False, dtype="int64": raw(
            kind,
            {"X": x},
            axis=axis or 0,
            flatten=axis is None,
            keepdims=keepdim,
            dtype=2 if dtype == "int32" else 3,
        )

    def roll(x, shifts, axis=()):
        return raw("roll", {"X": x}, shifts=np.atleast_1d(shifts).tolist(), axis=list(axis))

    unary = "abs acos asin ceil cos cosh exp floor log log2 log10 round rsqrt sigmoid sign sin sinh"
    functions = {
        name: simple(name) for name in f"{unary} log1p expm1 sqrt tanh logical_not".split()
    }
    functions |= {name: simple(f"{name}_v2") for name in ("isfinite", "isinf", "isnan")}
    binary = "bmm dot greater_than logical_and logical_or logical_xor"
    functions |= {name: simple(name, "X Y") for name in binary.split()}
    functions |= {
        name: reduction(f"reduce_{name}") for name in ("all", "any", "amax", "amin", "sum")
    }
    functions |= {
        "argmax": search("arg_max"),
        "argmin": search("arg_min"),
        "expand_as": lambda x, y: raw("expand_as_v2", {"X": x, "Y": y}, target_shape=y.shape),
        "gelu": simple("gelu", approximate=False),
        "grid_sample": simple(
            "grid_sampler",
            "X Grid",
            "Output",
            mode="bilinear",
            padding_mode="zeros",
            align_corners=True,
        ),
        "index_put": simple("index_put", "x indices value", "out", accumulate=False),
        "logsumexp": reduction("logsumexp", "axis", "keepdim"),
        "matmul": lambda x, y, transpose_x=False, transpose_y=False: raw(
            "matmul_v2", {"X": x, "Y": y}, trans_x=transpose_x, trans_y=transpose_y
        ),
        "maximum": simple("elementwise_max", "X Y"),
        "minimum": simple("elementwise_min", "X Y"),
        "multiply": simple("elementwise_mul", "X Y"),
        "roll": roll,
        "softplus": simple("softplus", beta=1.0, threshold=20.0),
        "tril": simple("tril_triu", diagonal=0, lower=True),
        "triu": simple("tril_triu", diagonal=0, lower=False),
    }
    for owner in (paddle, paddle.tensor, nn.layer.transformer.tensor, F, static.Variable):
        for name, function in functions.items():
            setattr(owner, name, function)


# Paddle 3.3 cannot run these, so it runs their successors, which are then renamed.
RETIRED = {
    "flatten2": "flatten",
    "squeeze2": "squeeze",
    "unsqueeze2": "unsqueeze",
    "pad": "pad2d",
    "fill_any_like": "fill_zeros_like",
    "batch_norm": "sync_batch_norm",
    "multiclass_nms3": "multiclass_nms2",
    "conditional_block": "conditional_block_infer",
}


def retire(path):
    program = paddle.base.proto.framework_pb2.ProgramDesc.FromString(path.read_bytes())
    for op in program.blocks[0].ops:
        op.type = RETIRED.get(op.type, op.type)
        if op.type == "pad2d":
            del next(attr for attr in op.attrs if attr.name == "paddings").ints[:4]
    path.write_bytes(program.SerializeToString())
