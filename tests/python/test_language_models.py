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


@pytest.mark.parametrize("rows", [1, 2])
def test_a_reshaped_cache_is_an_array_of_its_own(rows):
    append = parse("g (float[A,P] a, float[A,1] x) => (float[A,T] y) { y = Concat<axis=1>(a, x) }")
    reshape = parse("g (float[A,P] a) => (float[N,1] y) { y = Flatten<axis=2>(a) }")
    append, reshape = (tenon.create_predictor(model, threads=1) for model in (append, reshape))
    cache = np.ones((rows, 9000), np.float32)
    for _ in range(2):
        cache = append.run({"a": cache, "x": cache[:, :1]})["y"]
    reshape.run({"a": cache})["y"][:] = 0
    assert cache.all() and reshape.run({"a": cache})["y"].all()


@pytest.mark.parametrize(
    "nodes",
    [
        """y = Loop(n, "", a) <body = b (int64 i, bool go, float[2,K] s) => (bool on, float[2,L] t)
           { on = Identity(go)  t = Concat<axis=1>(s, x) }>""",
        "c = Concat<axis=1>(a, x)  z = NonZero(c)  f = Cast<to=1>(z)  y = Concat<axis=1>(c, f)",
    ],
    ids=["loop", "two_plans"],
)
def test_a_result_that_grew_within_one_run_is_an_ordinary_array(nodes):
    model = parse(f"g (float[2,P] a, float[2,1] x, int64 n) => (float[2,T] y) {{ {nodes} }}")
    feeds = {"a": np.ones((2, 3), np.float32), "x": np.float32([[2], [3]]), "n": np.array(5)}
    results = tenon.create_predictor(model, threads=1).run(feeds)
    assert_close(results, oracle(model)(feeds))
    assert results["y"].flags.writeable and results["y"].flags.c_contiguous


def test_a_state_of_fixed_size_is_an_ordinary_array():
    model = parse("""g (float[2,3] a, float[2,4] b, float[2,1] x) => (float[2,4] c, float[2,5] d) {
                     c = Concat<axis=1>(a, x)  d = Concat<axis=1>(b, x) }""")
    predictor = tenon.create_predictor(model, threads=1)
    feeds = {name: np.full((2, n), n, np.float32) for name, n in {"a": 3, "b": 4, "x": 1}.items()}
    feeds["b"] = predictor.run(feeds)["c"]
    results = predictor.run(feeds)
    assert_close(results, oracle(model)(feeds))
    assert results["d"].flags.writeable and results["d"].flags.c_contiguous


@pytest.mark.parametrize(
    "nodes",
    [
        """c = Conv<auto_pad="SAME_UPPER", strides=[2,2]>(x, w)  r = Relu(c)
           y = MaxPool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1>(r)""",
        "c = Conv<pads=[1,1,1,1]>(x, w)  d = Conv<pads=[1,1,1,1]>(c, w)  y = Add(d, c)",
        "r = Relu(x)  a, b = Split<axis=3, num_outputs=2>(r)  y = Concat<axis=3>(b, a)",
        """s = Shape<start=3>(x)  n = Squeeze(s)  r = Range(zero, n, one)  f = Cast<to=1>(r)
           y = Add(x, f)""",
    ],
    ids=["pool", "twins", "split", "range"],
)
def test_a_plan_that_is_carried_on_is_right_for_other_operators(nodes):
    rng = np.random.default_rng(0)
    model = parse(
        f"""g (float[1,4,H,W] x, float[P] past, float[1] new) => (float[1,4,A,B] y, float[T] all)
            <int64 zero = {{0}}, int64 one = {{1}}> {{
            all = Concat<axis=0>(past, new)  {nodes} }}""",
        w=rng.uniform(-0.2, 0.2, (4, 4, 3, 3)).astype(np.float32),
    )
    predictor, expected = tenon.create_predictor(model, threads=1), oracle(model)
    past = np.zeros(0, np.float32)
    for size in range(3, 20):
        x = rng.normal(size=(1, 4, size, size)).astype(np.float32)
        feeds = {"x": x, "past": past, "new": np.float32([size])}
        results = predictor.run(feeds)
        assert_close(results, expected(feeds))
        past = results["all"]
