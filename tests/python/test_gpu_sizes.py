"""A GPU target serves new sizes without compiling: on PoCL, and on the mocks of CUDA."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from tenon import create_predictor

from benchmarks.decoding import export_distilgpt2
from benchmarks.gpu_compiling import token_feeds
from benchmarks.runtimes import open_onnxruntime
from benchmarks.zoo import zoo_model
from tests.python.test_cuda import MOCKS, Cuda, assert_no_spills

HANDFUL = 5
HEADER = '<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>'
CONSTANTS = """int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64[1] last = {1},
  int64[2] middle = {1, 2}, int64[4] heads = {0, 0, 2, 8}, int64[3] joined = {0, 0, 16},
  float scale = {0.35}, float open = {0}, float shut = {-3e38}"""
WEIGHTS = """float[50, 16] table, float[128, 16] places, float[16, 16] wq, float[16, 16] wk,
  float[16, 16] wv, float[16, 32] up, float[16] gain"""
CACHE = "float[batch, 2, past, 8] past_key, float[batch, 2, past, 8] past_value"
RESULTS = """float[batch, length, 32] y, float[batch, 2, total, 8] key,
  float[batch, 2, total, 8] value"""
PROJECTIONS = """x = LayerNormalization(embedded, gain)
  q = MatMul(x, wq)  k = MatMul(x, wk)  v = MatMul(x, wv)"""
HEADS = "\n".join(
    f"{x}4 = Reshape({x}, heads)  {x}h = Transpose<perm = [0, 2, 1, 3]>({x}4)" for x in "qkv"
)
FEED_FORWARD = "sum = Add(attended, x)  wide = MatMul(sum, up)  y = Tanh(wide)"


def attention(keys, values):
    return f"""kt = Transpose<perm = [0, 1, 3, 2]>({keys})  s = MatMul(qh, kt)  t = Mul(s, scale)
      bias = Where(allowed, open, shut)  u = Add(t, bias)  p = Softmax(u)  o = MatMul(p, {values})
      ot = Transpose<perm = [0, 2, 1, 3]>(o)  attended = Reshape(ot, joined)"""


MODELS = {
    "encoder": f"""{HEADER} g (int64[batch, length] input_ids, int64[batch, length] attention_mask,
        {WEIGHTS}) => (float[batch, length, 32] y, float[batch, 32] pooled)
      <{CONSTANTS}, int64[1] first = {{0}}> {{
      end = Shape<start = 1>(input_ids)  here = Slice(places, first, end)
      words = Gather(table, input_ids)  embedded = Add(words, here)
      given = Cast<to = 9>(attention_mask)  allowed = Unsqueeze(given, middle)
      {PROJECTIONS} {HEADS} {attention("kh", "vh")} {FEED_FORWARD}
      pooled = ReduceMean<keepdims = 0>(y, last) }}""",
    "concat_cache": f"""{HEADER} g (int64[batch, length] input_ids,
        int64[batch, total] attention_mask, {CACHE}, {WEIGHTS}) => ({RESULTS}) <{CONSTANTS}> {{
      ids_shape = Shape(input_ids)  count = Gather(ids_shape, one)
      past_shape = Shape(past_key)  before = Gather(past_shape, two)  after = Add(before, count)
      position = Range(before, after, one)  seen = Range(zero, after, one)
      column = Unsqueeze(position, last)  causal = LessOrEqual(seen, column)
      given = Cast<to = 9>(attention_mask)  wanted = Unsqueeze(given, middle)
      allowed = And(causal, wanted)
      words = Gather(table, input_ids)  here = Gather(places, position)  embedded = Add(words, here)
      {PROJECTIONS} {HEADS}
      key = Concat<axis = 2>(past_key, kh)  value = Concat<axis = -2>(past_value, vh)
      {attention("key", "value")} {FEED_FORWARD} }}""",
    "group_query_cache": f"""{HEADER} g (int64[batch, length] input_ids,
        int64[batch, total] attention_mask, {CACHE}, {WEIGHTS}) => ({RESULTS}) <{CONSTANTS}> {{
      counts = ReduceSum<keepdims = 0>(attention_mask, last)  ends = Sub(counts, one)
      ends32 = Cast<to = 6>(ends)
      mask_shape = Shape(attention_mask)  all = Gather(mask_shape, one)  all32 = Cast<to = 6>(all)
      embedded = Gather(table, input_ids)  {PROJECTIONS}
      attended, key, value = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 2>
          (q, k, v, past_key, past_value, ends32, all32)
      {FEED_FORWARD} }}""",
}


def write_model(name, folder):
    model, random = onnx.parser.parse_model(MODELS[name]), np.random.default_rng(0)
    for weight in list(model.graph.input)[-WEIGHTS.count("float") :]:
        shape = [size.dim_value for size in weight.type.tensor_type.shape.dim]
        values = random.uniform(-0.5, 0.5, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, weight.name))
        model.graph.input.remove(weight)
    onnx.save(model, folder / f"{name}.onnx")
    return folder / f"{name}.onnx"


def check_compiling(*arguments):
    compiler = Path(os.environ["TENON_CXX"]).parent
    environment = os.environ | {
        "LD_LIBRARY_PATH": str(MOCKS),
        "PATH": f"{compiler}:{os.environ['PATH']}",
        "TENON_KERNEL_CACHE": "",
    }
    command = [sys.executable, "-m", "benchmarks.gpu_compiling", *map(str, arguments)]
    root = Path(__file__).parents[2]
    result = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-2000:]
    reports = [json.loads(line) for line in result.stdout.splitlines()]
    for report in reports:
        assert report["steps"] >= 42, report
        assert report["kernels_in_first_two_steps"] > 0, report
        assert report["further_kernels"] <= HANDFUL, report
        assert report["most_builds_in_a_step"] == 1, report
        assert report["error"] < 1e-4, report
    return reports


@pytest.mark.parametrize("target", ["opencl", "cuda"])
def test_new_tokens_and_new_lengths_compile_next_to_nothing(tmp_path, target):
    models = [write_model(name, tmp_path) for name in MODELS]
    assert len(check_compiling("--target", target, *models)) == len(MODELS)


@pytest.mark.parametrize("name", ["concat_cache", "group_query_cache"])
def test_a_cache_may_be_forked_cut_reordered_and_given_to_a_clone(tmp_path, name):
    model = write_model(name, tmp_path)
    predictor = create_predictor(model, target="opencl", threads=1)
    oracle = open_onnxruntime(model, 1, None)

    def step(cache, on=predictor, length=1):
        batch, _, past, _ = cache[0].shape
        feeds = token_feeds(["input_ids", "attention_mask"], batch, past, length)
        feeds["input_ids"] = random.integers(0, 50, (batch, length))
        feeds |= dict(zip(("past_key", "past_value"), cache, strict=True))
        actual = on.run(feeds)
        for key, value in oracle({key: x.copy() for key, x in feeds.items()}).items():
            np.testing.assert_allclose(actual[key], value, atol=1e-4)
        return actual["key"], actual["value"]

    def steps(cache, count=3):
        for _ in range(count):
            cache = step(cache)
        return cache

    random = np.random.default_rng(0)
    trunk = steps(step([np.zeros((2, 2, 0, 8), np.float32)] * 2, length=3), 4)
    left, right = step(trunk), step(trunk)
    left, right = steps(left), steps(right)
    steps([x[:, :, :-2] for x in left])
    steps([x[[1, 1]] for x in left])
    steps((left[0], left[0]))
    steps(step(right, predictor.clone()), 20)
    steps(left)


@pytest.mark.large
def test_short_rows_may_have_more_threads_than_32_bits_can_number():
    text = """g (float[a, b] x) => (float[a] y) <int64[1] last = {1}> {
      y = ReduceSum<keepdims = 0>(x, last) }"""
    predictor = create_predictor(onnx.parser.parse_model(HEADER + text), target="opencl")
    x = np.random.default_rng(0).random((2**25 + 5, 1), np.float32)
    np.testing.assert_array_equal(predictor.run({"x": x})["y"], x[:, 0])


def test_kernels_that_take_sizes_compile_with_no_spills(tenon):
    write_model("concat_cache", tenon.folder).rename(tenon.folder / "model.onnx")
    past = np.zeros((2, 2, 3, 8), np.float32)
    feeds = token_feeds(["input_ids", "attention_mask"], batch=2, past=3, length=20)
    np.savez(tenon.folder / "inputs.npz", past_key=past, past_value=past, **feeds)
    assert_no_spills(Cuda(tenon, tenon.folder), ".", 90, "fp32")


@pytest.mark.large
def test_real_exports_compile_next_to_nothing(exported):
    check_compiling(exported(export_distilgpt2) / "model.onnx", zoo_model("minilm") / "model.onnx")


def test_debug_keeps_no_kernel_of_an_earlier_run_but_keeps_the_users(tenon):
    def run(op, target):
        text = f"{HEADER} g (float[3] x) => (float[3] y) {{ y = {op}(x) }}"
        onnx.save(onnx.parser.parse_model(text), tenon.folder / "m.onnx")
        flags = ("--target", target, "--debug", "dumps", "--no-passes")
        tenon.run("m.onnx", {"x": np.ones(3, np.float32)}, *flags)
        return sorted(path.name.split("_")[0] for path in kernels.iterdir())

    kernels = tenon.folder / "dumps/kernels"
    assert run("Neg", "opencl") == ["neg"]
    [source] = kernels.iterdir()
    (kernels / "mine_1.cl").write_text(source.read_text())
    assert run("Abs", "opencl") == ["abs", "mine"]
    assert run("Abs", "cpu") == ["mine"]
