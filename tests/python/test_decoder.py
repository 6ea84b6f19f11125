"""A language model with a key/value cache meets a new shape at every token, the first one empty."""

import pytest

from benchmarks.decoding import decode, export_distilgpt2
from benchmarks.runtimes import open_onnxruntime


@pytest.mark.large
def test_distilgpt2_decodes_the_same_text_from_an_empty_cache(tenon, exported):
    model = exported(export_distilgpt2) / "model.onnx"
    expected = decode(open_onnxruntime(model, 1, None), 64)
    assert len(set(expected)) > 5
    tenon("opt", model, "-o", "small.onnx")
    assert decode(open_onnxruntime(tenon.folder / "small.onnx", 1, None), 64) == expected
    assert decode(lambda feeds: tenon.run(model, feeds), 64) == expected
