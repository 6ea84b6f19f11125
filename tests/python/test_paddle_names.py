import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MODEL = ROOT / "examples/model.onnxtxt"


def test_every_name_in_paddles_default_lists_can_be_appended_and_deleted(tenon, shared):
    text = (shared / "reference/paddle-pass-builder.md").read_text()
    lists = text[text.index("## 4.") : text.index("## 5.")]
    names = ",".join(sorted(set(re.findall(r"\b[a-z][a-z0-9_]*_pass(?:_v\d)?\b", lists))))
    assert (
        "is_test_pass is skipped" in tenon("opt", MODEL, "-o", "a.onnx", "--passes", names).stderr
    )
    assert "BatchNormalization" in tenon("print", MODEL, "--skip", names).stdout
