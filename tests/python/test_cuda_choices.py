"""How `--target cuda` chooses among cuDNN's and cuBLASLt's algorithms: on their mocks, and on what
the real cuDNN can tell without a device."""

import ctypes.util
import json
import os
import re
import subprocess
import sys
from itertools import groupby
from pathlib import Path

import numpy as np
import onnx
import pytest

from benchmarks.gpu_cases import attention
from benchmarks.zoo import zoo_model
from tests.python.test_cuda import CUDNN, Cuda, large

LOWEST = np.finfo(np.float32).min
CUDNN_CALL = "cudnnBackendExecute"
with_real_cudnn = pytest.mark.skipif(
    not ctypes.util.find_library("cudnn_graph"), reason="cuDNN is not installed"
)

RELU_LAYERS = """(float[N,8,6,6] x, float[8,8,3,3] w0, float[8] wb, float[8,8,1,1] w1,
    float[N,16] u, float[16,8] w2) => (y, z) {
  a = Conv<pads = [1, 1, 1, 1]>(x, w0, wb)  b = Relu(a)
  c = Conv(b, w1, wb)  d = Add(c, b)  y = Relu(d)
  e = MatMul(u, w2)  f = Add(e, wb)  z = Relu(f) }"""
PRODUCT = "(float[N,24] x, float[24,16] w) => (y) { y = MatMul(x, w) }"
CONVOLUTION = "(float[N,8,6,6] x, float[8,8,3,3] w) => (y) { y = Conv(x, w) }"


def encoder(steps="t = Add(s, mask)", masks="float[2,1,1,N] mask"):
    return attention(masks, steps).replace("[2,24,32]", "[2,N,32]")


class Case:
    """A model on the mocks. N is a size, and inputs named w... become constants."""

    def __init__(self, tenon, ort):
        self.folder, self.ort = tenon.folder, ort
        self.cuda = Cuda(tenon, tenon.folder)
        self.random = np.random.default_rng(0)

    def parse(self, text):
        model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 20]> case {text}')
        self.random = np.random.default_rng(0)
        for port in [port for port in model.graph.input if port.name.startswith("w")]:
            weights = 0.25 * self.seeded(port, 0)
            model.graph.initializer.append(onnx.numpy_helper.from_array(weights, port.name))
            model.graph.input.remove(port)
        return onnx.shape_inference.infer_shapes(model, strict_mode=True)

    def write(self, source):
        self.model = self.parse(source) if isinstance(source, str) else source
        onnx.save(self.model, self.folder / "model.onnx")

    def use_real_cudnn(self):
        self.cuda.libraries[CUDNN] = "libcudnn_proxy.so"

    def seeded(self, port, n):
        tensor = port.type.tensor_type
        values = self.random.standard_normal([size.dim_value or n for size in tensor.shape.dim])
        return values > -1 if tensor.elem_type == onnx.TensorProto.BOOL else values.astype("f")

    def inputs(self, n):
        return {port.name: self.seeded(port, n) for port in self.model.graph.input}

    def run(self, inputs, precision="fp32", *flags, **settings):
        """Checks the outputs against onnxruntime's, and returns what was printed."""
        np.savez(self.folder / "inputs.npz", **inputs)
        printed = self.cuda(self.folder, "--precision", precision, *flags, **settings).stderr
        if not settings.get("dry"):
            self.check(self.folder / "out.npz", inputs, precision)
        return printed

    def check(self, path, inputs, precision):
        outputs, self.error = np.load(path), 0
        for name, expected in self.ort(self.model, inputs).items():
            tolerance = (1e-5 if precision == "fp32" else 1e-2) * np.nanmax(np.abs(expected))
            np.testing.assert_allclose(outputs[name], expected, atol=tolerance, err_msg=name)
            self.error = max(self.error, np.nanmax(np.abs(outputs[name] - expected)))

    def work(self, inputs, *flags, **settings):
        """The libraries' calls and the activations that follow them, in a later process, which has
        tried nothing."""
        assert self.run(inputs, *flags, **settings) == ""
        assert self.cuda.calls("search") == self.cuda.calls("engines") == []
        return [name for name in self.cuda.library_work() if name != "epilogue"]

    def serve(self, lengths, **settings):
        """After a process that meets the first length, another runs one float16 predictor on each.
        Returns the mocks' log of each of those runs."""
        feeds = [self.inputs(n) for n in lengths]
        self.run(feeds[0], "fp16", **settings)
        for index, feed in enumerate(feeds):
            np.savez(self.folder / f"in{index}.npz", **feed)
        script = f"""if True:
            import numpy as np, tenon
            predictor = tenon.create_predictor("model.onnx", target="cuda", precision="fp16")
            for index in range({len(feeds)}):
                print("request", file=open("served.log", "a"), flush=True)
                np.savez(f"out{{index}}.npz", **predictor.run(np.load(f"in{{index}}.npz")))"""
        environment = os.environ | {
            "LD_LIBRARY_PATH": str(self.folder / "lib"),
            "PATH": f"{Path(os.environ['TENON_CXX']).parent}:{os.defpath}",
            "TENON_KERNEL_CACHE": str(self.cuda.cache),
            "MOCK_CUDA_LOG": "served.log",
            **{f"MOCK_CUDA_{key.upper()}": str(value) for key, value in settings.items()},
        }
        subprocess.run([sys.executable, "-c", script], cwd=self.folder, env=environment, check=True)
        for index, feed in enumerate([] if settings.get("dry") else feeds):
            self.check(self.folder / f"out{index}.npz", feed, "fp16")
        log = (self.folder / "served.log").read_text()
        return [part.splitlines() for part in log.split("request\n")[1:]]


@pytest.fixture
def case(tenon, ort):
    return Case(tenon, ort)


def verbs(log):
    return [line.split(" ")[0] for line in log]


def test_new_lengths_in_a_bucket_neither_tune_nor_compile(case):
    case.write(encoder())
    # The first is of whole tiles, and its kernel must not be the one that the others get.
    for log in case.serve([32, 17, 24, 31, 18]):
        assert not {"search", "compile", "cudnn_compile"} & set(verbs(log))
        assert log.count(f"run {CUDNN_CALL}") == log.count("run cublasLtMatmul") == 1

    case.run(case.inputs(40), "fp16")
    assert sorted(set(case.cuda.calls("search"))) == ["cuBLASLt", "cuDNN"]
    assert case.cuda.calls("compile") == case.cuda.calls("cudnn_compile") == []


def test_a_bucket_gets_another_winner_for_sizes_that_the_first_cannot_take(case):
    case.write(PRODUCT)
    case.run(case.inputs(14), library="refuses_odd")
    assert "cuBLASLt cannot use its algorithm" in case.run(case.inputs(13), library="refuses_odd")
    assert case.work(case.inputs(11), library="refuses_odd") == []
    assert case.work(case.inputs(12), library="refuses_odd") == ["cublasLtMatmul"]


def test_constant_weights_have_a_contest_of_their_own(case):
    """They can be reordered, which opens other engines to them."""
    for text in (CONVOLUTION.replace("w)", "fed)"), CONVOLUTION):
        case.write(text)
        case.run(case.inputs(2), "fp16", dry=1)
        assert case.cuda.calls("search")


def test_the_kernels_of_all_trials_compile_together(case):
    case.write(RELU_LAYERS)
    case.run(case.inputs(1), "fp16", dry=1)
    steps = [verb for verb in verbs(case.cuda.log) if verb in ("compile", "run")]
    assert [verb for verb, _ in groupby(steps)] == ["compile", "run"]


@pytest.mark.parametrize(
    "real", [False, pytest.param(True, marks=[with_real_cudnn, pytest.mark.large])]
)
def test_an_attention_plan_of_fixed_sizes_is_kept_on_disk(case, real):
    case.write(encoder().replace("N", "24"))
    if real:
        case.use_real_cudnn()
    case.run(case.inputs(24), "fp16", dry=1)
    assert CUDNN_CALL in case.work(case.inputs(24), "fp16", dry=1)
    assert case.cuda.calls("execute") == (["stored"] if real else [])
    assert case.cuda.calls("cudnn_compile") == []


@with_real_cudnn
@pytest.mark.large
def test_the_real_cudnn_compiles_one_attention_for_all_lengths(case):
    case.write(encoder())
    case.use_real_cudnn()
    logs = case.serve([32, 17, 24, 31], dry=1)
    assert all(log.count("execute tensor_cores") == 1 for log in logs)
    sizes = [line for log in logs for line in log if line.startswith("kernel_cache")]
    assert len(sizes) == len(logs) and len(set(sizes)) == 1


@pytest.mark.parametrize(("version", "warns"), [(90100, True), (90500, False)])
def test_an_old_cudnn_never_compiles_for_each_length(case, version, warns):
    case.write(encoder())
    printed = case.run(case.inputs(20), "fp16", cudnn=version, dry=1)
    assert ("before 9.5 would compile a kernel for each size" in printed) == warns
    assert (CUDNN_CALL in case.cuda.library_work()) != warns


def test_a_relu_stays_fused_and_keeps_nan(case):
    case.write(RELU_LAYERS)
    # onnxruntime's ReLU promises nothing of NaN either, so the oracle spells it out.
    spelt = r"\1_low = Less(\2, zero)  \1 = Where(\1_low, zero, \2)"
    oracle = re.sub(r"(\w) = Relu\((\w)\)", spelt, RELU_LAYERS)
    case.model = case.parse(oracle.replace("(y, z) {", "(y, z) <float zero = {0.0}> {"))
    inputs = case.inputs(2)
    inputs["x"][0, 0, 0, 0] = inputs["u"][1, 0] = np.nan
    assert case.run(inputs, "fp16", library="loses_nan") == ""
    assert case.work(inputs, "fp16", library="loses_nan") == [CUDNN_CALL] * 3
    assert np.isnan(np.load(case.folder / "out.npz")["y"][0, :, :2, :2]).all()


def test_a_relu_that_agrees_needs_no_engine_that_compiles(case):
    case.write(RELU_LAYERS)
    case.run(case.inputs(2), "fp16", dry=1)
    assert case.cuda.calls("plan") and case.cuda.calls("cudnn_compile") == []


@with_real_cudnn
@pytest.mark.large
def test_the_real_cudnn_has_engines_for_relu_as_a_select(case):
    case.write(RELU_LAYERS)
    case.use_real_cudnn()
    # Every call fails, so the reserves are tried too.
    printed = case.run(case.inputs(2), "fp16", "--verbose", dry=1, library="fails")
    assert len(re.findall(r"cannot run on .*as a select.*choice 0.*run its plan", printed)) == 3
    assert [call for call in case.cuda.calls("refused") if "BAD_PARAM" in call] == []


def test_an_engine_over_the_workspace_limit_is_not_entered(case):
    case.write(CONVOLUTION)
    printed = case.run(case.inputs(1), "fp16", "--verbose", workspace=33 << 20, dry=1)
    assert "(choice 0) in" in printed and "cannot run" not in printed


@with_real_cudnn
@pytest.mark.large
def test_a_large_batch_of_resnets_stem_gets_tensor_cores(case):
    case.write("""(float[128,3,224,224] x, float[64,3,7,7] w, float[64] wb) => (y) {
      a = Conv<strides = [2, 2], pads = [3, 3, 3, 3]>(x, w, wb)  b = Relu(a)
      y = GlobalAveragePool(b) }""")
    case.use_real_cudnn()
    case.run(case.inputs(0), "fp16", dry=1, memory=8 << 30)
    assert case.cuda.calls("execute")[-1] == "tensor_cores"


@pytest.mark.parametrize(
    ("text", "shortage", "call"),
    [
        (PRODUCT, {"library": "lacks_memory"}, "cublasLtMatmul"),
        (CONVOLUTION, {"library": "lacks_memory"}, CUDNN_CALL),
        (CONVOLUTION, {"library": "lacks_memory", "cudnn": 8904}, CUDNN_CALL),
        (CONVOLUTION, {"workspace": 8 << 20, "memory": 1 << 20}, CUDNN_CALL),
    ],
    ids=["cublas", "cudnn", "cudnn8", "workspace"],
)
def test_a_shortage_of_memory_is_not_remembered(case, text, shortage, call):
    case.write(text)
    usual = {"dry": 1, "cudnn": shortage.get("cudnn", 91000)}
    assert "for now" in case.run(case.inputs(2), "fp16", **(usual | shortage))
    assert case.run(case.inputs(2), "fp16", **usual) == ""
    assert case.cuda.calls("search")
    assert case.work(case.inputs(2), "fp16", **usual) == [call]


@pytest.mark.parametrize("text", [PRODUCT, CONVOLUTION], ids=["cublas", "cudnn"])
def test_float32_is_rounded_to_tf32_only_on_request(case, text):
    case.write(text)
    inputs = case.inputs(4)
    assert case.run(inputs, "tf32", "--verify").count("warning") == 0
    assert case.error > 1e-4
    # The same cache, and float32's tolerance.
    assert case.run(inputs, "fp32") == ""


def test_tf32_takes_no_maximum_error(case, tenon):
    case.write(PRODUCT)
    result = tenon(
        "opt", "model.onnx", "-o", "o.onnx", "--precision=tf32", "--max-error=0.1", status=1
    )
    assert "a maximum error cannot limit tf32" in result.stderr


@with_real_cudnn
@pytest.mark.parametrize("precision", ["fp32", "tf32"])
def test_the_real_cudnn_uses_tensor_cores_on_float32_only_on_request(case, precision):
    case.write(CONVOLUTION.replace("8", "64"))
    case.use_real_cudnn()
    case.run(case.inputs(4), precision, dry=1)
    assert case.cuda.calls("execute")
    assert ("tensor_cores" in case.cuda.calls("execute")) == (precision == "tf32")


def hide_some(inputs, hiding):
    """No query sees the first keys. The first query sees none, nor does the second batch entry."""
    for name, mask in inputs.items():
        if name != "x":
            hidden = False if mask.dtype == bool else hiding
            mask[..., :9] = mask[1] = hidden
            if mask.shape[2] > 1:
                mask[:, :, 0] = hidden
    return inputs


def chosen(value, result="t"):
    return f"low = Constant<value_float = {value}>() {result} = Where(seen, s, low)"


def guarded(text):
    guard = "u = Softmax(t) n = IsNaN(u) none = Constant<value_float = 0.0>() p = Where(n, none, u)"
    return text.replace("p = Softmax<axis = -1>(t)", guard)


SEEN, BOTH = "bool[2,1,N,N] seen", "bool[2,1,N,N] seen, float[2,1,1,N] mask"
IN_A_REGION = encoder().replace("y = Reshape(ot, merge)", "m = Reshape(ot, merge) y = Tanh(m)")
MASKS = {
    "added_in_a_region": (IN_A_REGION, LOWEST),
    "two_guarded": (guarded(encoder(f"{chosen('-inf', 'h')} t = Add(h, mask)", BOTH)), -np.inf),
    "two": (encoder(f"{chosen(LOWEST, 'h')} t = Add(h, mask)", BOTH), -1e4),
    "sdpa_where": (guarded(encoder(chosen("-inf"), SEEN)), None),
    "sdpa_added": (guarded(encoder()), -np.inf),
    "where": (encoder(chosen(-1e4), SEEN), None),
}


@pytest.mark.parametrize("name", [*list(MASKS)[:2], *large((name,) for name in list(MASKS)[2:])])
def test_masked_attention_runs_on_cudnn(case, name):
    """Some libraries give a query that sees no key a log-sum of 0. Others give it one of ordinary
    size, and are passed over unless their zeros are right."""
    text, hiding = MASKS[name]
    case.write(text)
    inputs = hide_some(case.inputs(21), hiding)
    for library in ("", "gives_zero", "gives_one"):
        # Choices are kept by version.
        settings = {"library": library, "cudnn": 91000 + len(library)}
        assert case.run(inputs, "fp16", **settings) == ""
        agrees = library != "gives_one" or name.startswith("sdpa")
        assert (CUDNN_CALL in case.work(inputs, "fp16", **settings)) == agrees


def test_a_winner_for_keys_hidden_by_infinity_is_not_trusted_with_a_finite_value(case):
    """A query that sees no key gives zeros in one model, and the values' mean in the other."""
    for hiding, agrees in (("-inf", True), (-1e4, False)):
        case.write(guarded(encoder(chosen(hiding), SEEN)))
        inputs = hide_some(case.inputs(21), None)
        case.run(inputs, "fp16", library="gives_one")
        assert (CUDNN_CALL in case.work(inputs, "fp16", library="gives_one")) == agrees


def test_a_mild_constant_bias_needs_no_kernel_beside_cudnn(case):
    case.write(encoder("t = Add(s, wbias)", "float[1,2,24,24] wbias").replace("N", "24"))
    case.run(case.inputs(24), "fp16", dry=1)
    assert CUDNN_CALL in case.work(case.inputs(24), "fp16", dry=1)
    assert not [name for name in case.cuda.calls("run") if re.match("redo|fold", name)]


def test_nan_in_a_hidden_key_stays_hidden(case):
    case.write(f"""(float[1,2,N,16] q, float[1,2,N,16] k, float[1,2,N,16] v, bool[1,1,1,N] seen)
      => (y) {{ kt = Transpose<perm = [0, 1, 3, 2]>(k) s = MatMul(q, kt)
      {chosen(-1e9)} p = Softmax(t) y = MatMul(p, v) }}""")
    inputs = case.inputs(19)
    inputs["k"][:, :, 5], inputs["seen"][..., 5] = np.nan, False
    case.run(inputs, "fp16")
    assert CUDNN_CALL in case.work(inputs, "fp16")


@pytest.mark.large
@pytest.mark.parametrize("real", [False, pytest.param(True, marks=with_real_cudnn)])
@pytest.mark.parametrize(("dynamo", "opset"), [(False, 17), (True, 18), (True, 23)])
def test_exports_of_sdpa_run_on_cudnn(case, dynamo, opset, real):
    import torch
    from torch.nn.functional import scaled_dot_product_attention as sdpa

    class Attentions(torch.nn.Module):
        def forward(self, x, seen, mask):
            q, k, v = (part.unflatten(-1, (2, 16)).transpose(1, 2) for part in x.chunk(3, -1))
            return sdpa(q, k, v, seen), sdpa(k, q, v, mask), sdpa(v, k, q, is_causal=True)

    example = (torch.ones(2, 21, 96), torch.ones(2, 1, 21, 21) > 0, torch.ones(2, 1, 21, 21))
    names, path = ["x", "seen", "mask"], case.folder / "exported.onnx"
    torch.onnx.export(
        Attentions().eval(), example, path, input_names=names, dynamo=dynamo, opset_version=opset
    )
    case.write(onnx.load(path))
    if real:
        case.use_real_cudnn()
    # Unlike PyTorch, onnxruntime's Attention takes the lowest float for -inf.
    inputs = hide_some(case.inputs(21), -1e30)
    case.run(inputs, "fp16", dry=int(real))
    assert case.work(inputs, "fp16", dry=int(real)).count(CUDNN_CALL) == 3


@with_real_cudnn
@pytest.mark.large
def test_the_real_cudnn_takes_berts_attention(case):
    case.use_real_cudnn()
    flags = ("--precision=fp16", "--runs=1", "--json")
    result = case.cuda(zoo_model("bert-base"), *flags, command="bench", dry=1)
    assert json.dumps(json.loads(result.stdout)["kernels"]).count("cudnn_attention") == 12


@with_real_cudnn
@pytest.mark.large
def test_the_real_cudnn_has_relu_as_a_select_for_every_layer_of_resnet50(case):
    case.use_real_cudnn()
    flags = ("--precision=fp16", "--verbose")
    printed = case.cuda(zoo_model("resnet50"), *flags, dry=1, library="fails").stderr

    def layers(candidate):
        return set(re.findall(rf"(.*) cannot run on {candidate}.*choice 0.*run its plan", printed))

    assert layers(r"cuDNN \d+ with ReLU as a select") == layers(r"cuDNN \d+, then Relu") != set()
