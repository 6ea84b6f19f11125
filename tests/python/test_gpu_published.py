"""Published forms on the GPU targets: on PoCL against onnxruntime, and through the real NVRTC."""

import numpy as np
import onnx
import pytest
import tenon as library

from benchmarks.zoo import PUBLISHED, zoo_model
from tests.python import contrib_nodes, quantized_nodes
from tests.python.test_cuda import Cuda, assert_no_spills
from tests.python.test_gpu import bench, kernels
from tests.python.test_language_models import parse
from tests.python.test_published import assert_agrees, assert_decodes_alike, without_rounding
from tests.python.test_quantized_operators import assert_agree

# One layer of a decoder as onnxruntime-genai's builder writes it.
DECODER = """g (int64[B,S] input_ids, int64[B,T] attention_mask,
    float[B,2,P,16] "past_key_values.0.key", float[B,2,P,16] "past_key_values.0.value")
  => (float[B,S,50] logits, float[B,2,T,16] "present.0.key", float[B,2,T,16] "present.0.value")
  <int64[1] across = {1}, int64 one = {1}> {
  count = ReduceSum<keepdims=0>(attention_mask, across)  less = Sub(count, one)
  last = Cast<to=6>(less)
  sizes = Shape(attention_mask)  length = Gather(sizes, one)  total = Cast<to=6>(length)
  x = com.microsoft.GatherBlockQuantized<block_size=32>(table, input_ids, table_scales)
  qkv = com.microsoft.MatMulNBits<K=64, N=160, block_size=32>(x, qkv_levels, qkv_scales)
  mixed, "present.0.key", "present.0.value" = com.microsoft.GroupQueryAttention
      <num_heads=6, kv_num_heads=2, do_rotary=1>
      (qkv, "", "", "past_key_values.0.key", "past_key_values.0.value", last, total, cos, sin)
  logits = com.microsoft.MatMulNBits<K=96, N=50, block_size=32>(mixed, out_levels, out_scales)
}"""


def small_decoder():
    rng = np.random.default_rng(0)
    angles = np.outer(np.arange(256), 0.5 ** np.arange(8)).astype(np.float32)
    weights = {"cos": np.cos(angles), "sin": np.sin(angles)}
    weights["table"] = rng.integers(0, 256, (50, 32), np.uint8)
    weights["table_scales"] = rng.uniform(0.1, 0.3, (50, 2)).astype(np.float32)
    for name, shape in {"qkv": (160, 2), "out": (50, 3)}.items():
        weights[f"{name}_levels"] = rng.integers(0, 256, (*shape, 16), np.uint8)
        weights[f"{name}_scales"] = rng.uniform(-0.05, 0.05, shape).astype(np.float32)
    return parse(DECODER, **weights)


def feeds_for(model, tokens, past=0):
    rng = np.random.default_rng(1)
    _, heads, _, depth = (
        size.dim_value for size in model.graph.input[-1].type.tensor_type.shape.dim
    )
    cache = rng.standard_normal((1, heads, past, depth), np.float32)
    named = {"input_ids": rng.integers(50, size=(1, tokens))}
    named["attention_mask"] = np.ones((1, past + tokens), np.int64)
    return {value.name: named.get(value.name, cache) for value in model.graph.input}


def test_a_small_decoder_generates_on_the_device():
    """Its cache passes the end of a block of keys."""
    model = small_decoder()
    assert_decodes_alike(model, feeds_for(model, 124), 8, 1e-4, target="opencl")


@pytest.mark.large
@pytest.mark.parametrize("seed", range(12))
def test_a_padded_batch_generates_inside_its_cache(seed):
    model, rng = small_decoder(), np.random.default_rng(seed)
    lengths = rng.integers(1, 20 * seed + 3, rng.integers(1, 4))
    mask = (np.arange(lengths.max()) < lengths[:, None]).astype(np.int64)
    feeds = {name: array.repeat(len(mask), 0) for name, array in feeds_for(model, 1).items()}
    feeds |= {"input_ids": rng.integers(50, size=mask.shape), "attention_mask": mask}
    assert_decodes_alike(model, feeds, 4, 1e-4, target="opencl")


@pytest.mark.large
def test_smollm2_generates_on_the_device():
    folder = zoo_model("smollm2_q4")
    model = without_rounding(onnx.load(folder / "model.onnx"))
    assert_decodes_alike(model, dict(np.load(folder / "inputs.npz")), 6, 1e-4, target="opencl")


@pytest.mark.large
@pytest.mark.parametrize("name", PUBLISHED)
def test_a_published_model_runs_wholly_on_the_device(tenon, name):
    folder = zoo_model(name)
    profile, outputs = bench(tenon, folder / "model.onnx", folder / "inputs.npz")
    assert_agrees(name, outputs)
    assert {kernel["backend"] for kernel in profile["kernels"]} == {"opencl"}
    assert ("blocked_product" in kernels(profile)) == ("q4" in name)


def assert_compiles(tenon, model, architecture, steps):
    """Each step is a number of new tokens and of past ones."""
    case, cuda = tenon.folder / "case", Cuda(tenon, tenon.folder)
    case.mkdir()
    onnx.save(model, case / "model.onnx")
    for tokens, past in steps:
        np.savez(case / "inputs.npz", **feeds_for(model, tokens, past))
        # A kernel from the cache has no report.
        cuda.cache = tenon.folder / f"cache{tokens}"
        assert_no_spills(cuda, "case", architecture, "fp32")
        assert any(name.startswith("attention_merge") for name in cuda.calls("run")) == (past > 0)


def test_a_small_decoder_compiles_with_no_spills(tenon):
    assert_compiles(tenon, small_decoder(), 120, [(1, 200)])


@pytest.mark.large
@pytest.mark.parametrize("architecture", [75, 90, 120])
def test_smollm2_compiles_with_no_spills(tenon, architecture):
    model = onnx.load(zoo_model("smollm2_q4") / "model.onnx")
    assert_compiles(tenon, model, architecture, [(40, 0), (4, 200), (1, 200)])


MAKERS = [*contrib_nodes.MAKERS, *quantized_nodes.MAKERS]


def on_device(model):
    """Without the partition, which would leave a lone node to the host."""
    config = library.Config(model, target="opencl", threads=1)
    config.pass_builder().delete_pass("gpu_partition_pass")
    return library.create_predictor(config)


def holds_narrow_activations(model):
    narrow = (onnx.TensorProto.INT4, onnx.TensorProto.UINT4)
    quantizes = any(node.op_type == "QuantizeLinear" for node in model.graph.node)
    return quantizes and any(weight.data_type in narrow for weight in model.graph.initializer)


@pytest.mark.parametrize("make", MAKERS, ids=lambda make: make.__name__)
def test_no_operator_of_onnxruntime_falls_to_the_host(make):
    for seed in range(6):
        model = make(contrib_nodes.Draw(seed))
        assert bool(on_device(model).fallbacks) == holds_narrow_activations(model), seed


@pytest.mark.large
@pytest.mark.parametrize("make", MAKERS, ids=lambda make: make.__name__)
def test_each_operator_of_onnxruntime_runs_right(make, ort):
    for seed in range(24 if make is contrib_nodes.group_query_attention else 4):
        draw = contrib_nodes.Draw(seed)
        model = make(draw)
        results, expected = on_device(model).run(draw.feeds), ort(model, draw.feeds)
        for arrays in (results, expected):
            arrays["y"] = arrays["y"][draw.specified]
        assert_agree(results, expected, seed)
