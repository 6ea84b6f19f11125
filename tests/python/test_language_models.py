"""Blocked weights and key/value caches in Python, with onnxruntime as the oracle."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
import tenon


def parse(graph, **weights):
    header = '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>'
    model = onnx.parser.parse_model(f"{header} {graph}")
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(array, name) for name, array in weights.items()
    )
    return model


def oracle(model):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(model.SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]
    return lambda feeds: dict(zip(names, session.run(names, feeds), strict=True))


def assert_close(actual, expected):
    for name, array in expected.items():
        np.testing.assert_allclose(actual[name], array, rtol=1e-4, atol=2e-5, err_msg=name)


@pytest.mark.parametrize("level", [0, 1, 4])
@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("block", [16, 32, 128])
@pytest.mark.parametrize("zero_points", ["", ", z"])
def test_activations_are_rounded_where_and_as_onnxruntime_rounds_them(
    level, bits, block, zero_points
):
    rng = np.random.default_rng(block)
    blocks = -(-300 // block)
    model = parse(
        f"""g (float[M,300] x) => (float[M,70] y) {{ y = com.microsoft.MatMulNBits
            <K=300, N=70, bits={bits}, block_size={block}, accuracy_level={level}>
            (x, b, s{zero_points}) }}""",
        b=rng.integers(0, 256, (70, blocks, block * bits // 8), np.uint8),
        s=rng.uniform(-1, 1, (70, blocks)).astype(np.float32) / 2**bits,
        z=rng.integers(0, 256, (70, -(-blocks * bits // 8)), np.uint8),
    )
    predictor, expected = tenon.create_predictor(model, threads=1), oracle(model)
    assert predictor.fallbacks == []
    for rows in (1, 30):
        feeds = {"x": rng.uniform(-1, 1, (rows, 300)).astype(np.float32)}
        assert_close(predictor.run(feeds), expected(feeds))


GROUPED = """g (float[1,S,128] x, float[1,2,P,16] k, float[1,2,P,16] v, int32[1] last, int32 total)
  => (float[1,S,64] y, float[1,2,T,16] keys, float[1,2,T,16] values) {
  y, keys, values = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2>(
      x, "", "", k, v, last, total) }"""
STANDARD = """g (float[1,S,128] x, float[1,2,P,16] k, float[1,2,P,16] v, int32[1] last, int32 total)
  => (float[1,2,S,16] y, float[1,2,T,16] keys, float[1,2,T,16] values)
  <int64[4] heads = {0, 0, 8, 16}> {
  cut = Reshape(x, heads)  all = Transpose<perm=[0,2,1,3]>(cut)
  q, new_k, new_v, unused = Split<axis=1, num_outputs=4>(all)
  keys = Concat<axis=2>(k, new_k)  values = Concat<axis=2>(v, new_v)
  turned = Transpose<perm=[0,1,3,2]>(keys)  scores = MatMul(q, turned)
  weights = Softmax(scores)  y = MatMul(weights, values) }"""


@pytest.fixture(params=[GROUPED, STANDARD], ids=["grouped", "standard"])
def step(request):
    """Continues from some results, and returns the next ones with a copy of what they should be."""
    model = parse(request.param)
    predictor, expected = tenon.create_predictor(model, threads=1), oracle(model)
    rng = np.random.default_rng(0)

    def run(before=None, tokens=1):
        none = np.zeros((1, 2, 0, 16), np.float32)
        k, v = (before["keys"], before["values"]) if before else (none, none)
        total = np.array(k.shape[2] + tokens, np.int32)
        x = rng.normal(size=(1, tokens, 128)).astype(np.float32)
        feeds = {"x": x, "k": k, "v": v, "last": total[None] - 1, "total": total}
        results, wanted = predictor.run(feeds), expected(feeds)
        assert_close(results, wanted)
        return results, wanted

    return run


def test_a_cache_grows_in_place_and_old_arrays_keep_their_values(step):
    history = [step(tokens=4)]
    for _ in range(60):
        history.append(step(history[-1][0]))
    keys = [results["keys"] for results, _ in history]
    assert sum(not np.shares_memory(a, b) for a, b in zip(keys, keys[1:], strict=False)) <= 3
    for results, wanted in history:
        assert_close(results, wanted)


def test_a_beam_search_feeds_one_past_twice(step):
    beams = [step(tokens=4)]
    for _ in range(4):
        beams += [step(results) for results, _ in beams[-3:] for _ in range(2)]
    for results, wanted in beams:
        assert_close(results, wanted)


def test_only_arrays_that_share_their_bytes_are_read_only(step):
    prompt, _ = step(tokens=4)
    prompt["keys"][0, 1] = 2
    grown, wanted = step(prompt)
    prompt["keys"][:] = 3
    assert_close(grown, wanted)
    with pytest.raises(ValueError, match="read-only"):
        grown["keys"][:] = 0
    copied, _ = step({name: array.copy() for name, array in grown.items()})
    assert copied["keys"].flags.writeable and copied["keys"].flags.c_contiguous


def test_a_view_of_a_cache_is_taken_for_what_it_shows(step):
    grown, wanted = step(step(tokens=4)[0])
    for view in (np.s_[:, :, :2], np.s_[:, ::-1], np.s_[:, :, 1:], np.s_[:]):
        step({name: grown[name][view] for name in ("keys", "values")})
    step({"keys": grown["values"], "values": grown["values"]})
    assert_close(grown, wanted)
