"""Small models that between them use every kind of GPU kernel, and each form of library call.

Inputs named w... become constants. Sizes are ragged where a kernel has tiles, and multiples of 8
where a library has a faster path for those. Mixed precision narrows only what a product or a
convolution feeds, so the other kernels are given one.
"""

import zlib
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime


def attention(parameters: str, steps: str, length: int = 24) -> str:
    """Two heads of 16, cut from one projection. `steps` turns the scores `s` into `t`."""
    heads = "\n".join(
        f"{x}4 = Reshape({x}, split)  {x}h = Transpose<perm = [0, 2, {axes}]>({x}4)"
        for x, axes in (("q", "1, 3"), ("k", "3, 1"), ("v", "1, 3"))
    )
    return f"""(float[2,{length},32] x, float[32,96] w, {parameters}) => (y)
      <int64[3] thirds = {{32, 32, 32}}, int64[4] split = {{0, 0, 2, 16}},
       int64[3] merge = {{0, 0, 32}}, float scale = {{0.25}}> {{
      qkv = MatMul(x, w)
      q, k, v = Split<axis = 2>(qkv, thirds)
      {heads}
      dots = MatMul(qh, kh)
      s = Mul(dots, scale)
      {steps}
      p = Softmax<axis = -1>(t)
      o = MatMul(p, vh)
      ot = Transpose<perm = [0, 2, 1, 3]>(o)
      y = Reshape(ot, merge) }}"""


CASES = {
    "products": """(float[2,19,24] x, float[24,40] w1, float[40] wb, float[40,24] w2) => (y) {
      a = MatMul(x, w1)  b = Add(a, wb)  c = Relu(b)
      d = MatMul(c, w2)  y = Add(d, x) }""",
    "gelu": """(float[17,24] x, float[24,16] w1, float[16] wb, float[24,16] w2) => (y, z) {
      a = Gemm(x, w1, wb)  y = Gelu(a)
      b = MatMul(x, w2)  z = Gelu<approximate = "tanh">(b) }""",
    "transposed_products": """(float[13,9] a, float[7,13] b, float[9,7] c, float[3,5,13] d,
      float[3,13,6] e, float[5,13] f) => (y, z, u) {
      y = Gemm<transA = 1, transB = 1, alpha = 0.5, beta = -2.0>(a, b, c)
      z = MatMul(d, e)  u = MatMul(f, e) }""",
    "product_epilogue": """(float[18,16] x, float[16,24] w, float[18,24] g) => (y) {
      a = MatMul(x, w)  b = Mul(a, g)  y = Softplus(b) }""",
    "residual_block": """(float[1,3,13,14] x, float[16,3,3,3] w0, float[16] wb0, float[8,16,1,1] w1,
      float[8] wb1, float[16,8,3,3] w2, float[16] wb2) => (y) {
      a = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(x, w0, wb0)  b = Relu(a)
      c = Conv(b, w1, wb1)  d = Relu(c)
      e = Conv<pads = [1, 1, 1, 1]>(d, w2, wb2)  f = Add(e, b)  g = Relu(f)
      h = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(g)
      y = GlobalAveragePool(h) }""",
    "grouped_convolutions": """(float[2,8,7,6] x, float[8,1,3,3] w0, float[8] wb0,
      float[16,4,2,3] w1) => (y) <float low = {0.0}, float high = {0.5}> {
      a = Conv<group = 8, pads = [1, 1, 1, 1]>(x, w0, wb0)  b = Clip(a, low, high)
      c = Conv<group = 2, dilations = [2, 1], pads = [0, 1, 1, 1]>(b, w1)  y = HardSwish(c) }""",
    "other_convolutions": """(float[1,8,21] a, float[8,8,3] w0, float[8] wb, float[1,2,4,5,6] b,
      float[4,2,2,2,2] w1, float[1,4,5,5] c, float[4,3,3,3] w2) => (y, z, u) {
      y = Conv<strides = [2]>(a, w0, wb)  z = Conv(b, w1)
      t = ConvTranspose<strides = [2, 2]>(c, w2)
      u = AveragePool<kernel_shape = [2, 2], pads = [1, 1, 0, 0]>(t) }""",
    "masked_attention": attention("float[2,1,1,24] mask", "t = Add(s, mask)"),
    "chosen_attention": attention(
        "bool[1,1,24,24] seen", "low = Constant<value_float = -1e4>()  t = Where(seen, s, low)"
    ),
    # The rows of these masks start at odd places, where no vector can be loaded.
    "odd_mask": attention("float[2,1,37,37] mask", "t = Add(s, mask)", 37),
    "encoder": attention(
        "int64[2,23] input_ids, int64[2,1,1,23] mask, float[4,32] words, float[32] wg",
        "seen = Cast<to = 9>(mask)  low = Constant<value_float = -1e4>()  t = Where(seen, s, low)",
        23,
    )
    .replace("float[2,23,32] x, ", "")
    .replace("qkv =", "e = Gather(words, input_ids)  x = LayerNormalization(e, wg)  qkv ="),
    "rows": """(float[5,8] a, float[8,300] w, float[5,300] r, float[300] wg, float[300] wb,
      float[2,4,5,3] i, float[4] ws) => (y, z, u, v, n) <int64[1] first = {0}> {
      x = MatMul(a, w)  s = Add(x, r)  y = LayerNormalization(s, wg, wb)
      z = Softmax(x)  u = ReduceMax<keepdims = 0>(r, first)  v = LogSoftmax<axis = 1>(i)
      n = InstanceNormalization(i, ws, ws) }""",
    "movement": """(float[6,10,4] m, float[12] b, int64[7] ids, float[4,12] w, float[1,2,3,5] i)
      => (y, z, u) <int64[1] start = {1}, int64[1] end = {9}, int64[1] axis = {1},
      int64[1] step = {2}, int64[4] pads = {1, 0, 2, 3}, float[4] scales = {1.0, 1.0, 2.0, 2.0}> {
      x = MatMul(m, w)  s = Slice(x, start, end, axis, step)  a = Add(s, b)  e = Erf(a)
      y = Transpose<perm = [2, 0, 1]>(e)
      g = Gather(w, ids)  c = Concat<axis = 1>(g, g)  z = Pad(c, pads)
      u = Resize<mode = "linear">(i, , scales) }""",
    "few_bits": """(float[3,8] x, float[8,72] w0, float[21,72] b, uint8[40,3,16] w,
      float[40,3] ws, uint8[40,2] wz, uint8[2,9,37] c, uint8[37,70] wc, uint8[1,3,9,8] d,
      uint8[6,3,3,3] wd) => (float[3,40] y, float[21,40] z, u, v) <uint8 zero = {77}> {
      a = MatMul(x, w0)
      y = com.microsoft.MatMulNBits<K = 72, N = 40, block_size = 32>(a, w, ws, wz)
      z = com.microsoft.MatMulNBits<K = 72, N = 40, block_size = 32>(b, w, ws, wz)
      i = MatMulInteger(c, wc, zero, zero)  u = Cast<to = 1>(i)
      j = ConvInteger<pads = [1, 1, 1, 1]>(d, wd, zero)  v = Cast<to = 1>(j) }""",
    "recurrent": """(float[5,2,8] x, float[2,24,8] w0, float[2,24,8] wr0, float[2,48] wb0,
      float[1,48,8] w1, float[1,48,12] wr1) => (y, z) {
      y = GRU<hidden_size = 8, direction = "bidirectional",
              linear_before_reset = 1>(x, w0, wr0, wb0)
      z = LSTM<hidden_size = 12>(x, w1, wr1) }""",
}

# S tokens follow P earlier ones. Each output present... is the next step's input past...
CACHES = "float[1,2,P,16] past_key, float[1,2,P,16] past_value"
PRESENT = "float[1,2,T,16] present_key, float[1,2,T,16] present_value"
DECODERS = {
    "decoder": f"""(int64[1,S] input_ids, float[1,1,S,T] mask, {CACHES}, float[4,32] words,
      float[32,96] w) => (float[1,S,32] y, {PRESENT})
      <int64[3] thirds = {{32, 32, 32}}, int64[4] split = {{0, 0, 2, 16}},
       int64[3] merge = {{0, 0, 32}}, float scale = {{0.25}}> {{
      x = Gather(words, input_ids)  qkv = MatMul(x, w)  q, k, v = Split<axis = 2>(qkv, thirds)
      q4 = Reshape(q, split)  qh = Transpose<perm = [0, 2, 1, 3]>(q4)
      k4 = Reshape(k, split)  kh = Transpose<perm = [0, 2, 1, 3]>(k4)
      v4 = Reshape(v, split)  vh = Transpose<perm = [0, 2, 1, 3]>(v4)
      present_key = Concat<axis = 2>(past_key, kh)
      present_value = Concat<axis = 2>(past_value, vh)
      kt = Transpose<perm = [0, 1, 3, 2]>(present_key)
      dots = MatMul(qh, kt)  s = Mul(dots, scale)  t = Add(s, mask)  p = Softmax<axis = -1>(t)
      o = MatMul(p, present_value)  ot = Transpose<perm = [0, 2, 1, 3]>(o)
      y = Reshape(ot, merge) }}""",
    "q4_decoder": f"""(int64[1,S] input_ids, int32[1] last, int32 total, {CACHES},
      float[4,64] words, uint8[128,2,16] w1, float[128,2] ws1, uint8[24,2,16] w2, float[24,2] ws2,
      float[256,8] wcos, float[256,8] wsin) => (float[1,S,24] y, {PRESENT}) {{
      x = Gather(words, input_ids)
      qkv = com.microsoft.MatMulNBits<K = 64, N = 128, block_size = 32>(x, w1, ws1)
      o, present_key, present_value = com.microsoft.GroupQueryAttention
          <num_heads = 4, kv_num_heads = 2, do_rotary = 1>
          (qkv, "", "", past_key, past_value, last, total, wcos, wsin)
      y = com.microsoft.MatMulNBits<K = 64, N = 24, block_size = 32>(o, w2, ws2) }}""",
}
# A prompt, and then single tokens, past the end of a block of keys.
STEPS = (125, 1, 1, 1, 1, 1, 1)


def parse(name: str, text: str) -> tuple[onnx.ModelProto, dict[str, Any]]:
    """The model with its constants, and seeded values for its inputs. A named size is 0."""
    imports = '"": 20, "com.microsoft": 1' if "com.microsoft" in text else '"": 20'
    model = onnx.parser.parse_model(f"<ir_version: 9, opset_import: [{imports}]> {name} {text}")
    random = np.random.default_rng(zlib.crc32(name.encode()))
    inputs = {}
    for port in list(model.graph.input):
        shape = [size.dim_value for size in port.type.tensor_type.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)
        if dtype == np.float32:
            values = random.standard_normal(shape) * (0.25 if port.name.startswith("w") else 1)
        else:
            values = random.integers(256 if dtype == np.uint8 else 4, size=shape)
        if port.name.startswith("w"):
            constant = onnx.numpy_helper.from_array(values.astype(dtype), port.name)
            model.graph.initializer.append(constant)
            model.graph.input.remove(port)
        else:
            inputs[port.name] = values.astype(dtype)
    return onnx.shape_inference.infer_shapes(model, strict_mode=True), inputs


def run(model: onnx.ModelProto, inputs: dict[str, Any]) -> dict[str, Any]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [output.name for output in model.graph.output]
    return dict(zip(names, session.run(names, inputs), strict=True))


def save(
    folder: Path, model: onnx.ModelProto, inputs: dict[str, Any], expected: dict[str, Any]
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    np.savez(folder / "inputs.npz", allow_pickle=False, **inputs)
    np.savez(folder / "expected.npz", allow_pickle=False, **expected)


def write_case(name: str, folder: Path) -> None:
    """Writes model.onnx, inputs.npz and, from onnxruntime, expected.npz."""
    model, inputs = parse(name, CASES[name])
    save(folder, model, inputs, run(model, inputs))


def write_decoder(name: str, folder: Path) -> None:
    """The same files, with the arrays of step N under NAME@N."""
    model, inputs = parse(name, DECODERS[name])
    random = np.random.default_rng(0)
    given = {f"{key}@0": value for key, value in inputs.items()}
    expected, total = {}, 0
    for step, tokens in enumerate(STEPS):
        past, total = total, total + tokens
        offered = {
            "input_ids": random.integers(4, size=(1, tokens)),
            "mask": np.triu(np.full((1, 1, tokens, total), -1e4, np.float32), past + 1),
            "last": np.array([total - 1], np.int32),
            "total": np.array(total, np.int32),
        }
        for key in offered.keys() & inputs.keys():
            given[f"{key}@{step}"] = inputs[key] = offered[key]
        for key, value in run(model, inputs).items():
            expected[f"{key}@{step}"] = value
            if key.startswith("present"):
                inputs[key.replace("present", "past")] = value
    save(folder, model, dict(sorted(given.items())), expected)


def write_all(folder: Path) -> None:
    """The folder that gpu_check.py takes as `--cases`."""
    for name in CASES:
        write_case(name, folder / "kernels" / name)
    for name in DECODERS:
        write_decoder(name, folder / "decoders" / name)
