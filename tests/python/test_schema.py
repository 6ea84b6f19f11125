"""docs/pipeline.schema.json says of a file what the reader does."""

import json
import os
import re
from pathlib import Path

import jsonschema
import pytest

from tools.pipeline_schema import schema_text

ROOT = Path(__file__).resolve().parents[2]
FILE = ROOT / "docs/pipeline.schema.json"
FOLD = "constant_folding_pass"
RULE = {"name": "mine", "match": "(x) => (y) { y = Elu<alpha: float = @a>(x) }"}
RULE["replace"] = "(x) => (x) {}"

GOOD = [
    {},
    {"$schema": "pipeline.schema.json", "version": 1, "target": "cpu", "debug": "dumps"},
    {"passes": [FOLD, {"name": FOLD, "options": {"max_bytes": 1e6}}, {"repeat": [FOLD], "max": 2}]},
    {"analysis_passes": ["ir_graph_build_pass", "op_stats_pass"], "plugins": []},
    {"edits": [{"delete": 0}, {"append": FOLD}, {"append_analysis": "memory_plan_pass"}]},
    {"edits": [{"insert": FOLD, key: FOLD} for key in ("before", "after")] + [{"delete": FOLD}]},
    {"edits": [{"insert": FOLD, "at": 0}, {"configure": FOLD, "options": {"max_bytes": 1}}]},
    {"inputs": ["a"], "outputs": ["b"], "shape": {"a": ["n", 3, -1]}, "dim": {"n": 0}},
    {"type": {"a": "int32"}, "const": {"a": [1, 2], "b": True}, "rename": {"a": "b"}},
    {"const_defaults": True, "batch_axis": {"a": 1, "b": "none"}},
    {"opset": 17, "external_data": True, "precision": "fp32", "calibration": "a.npz", "threads": 2},
    {
        "rules": [{**RULE, "purpose": "p", "optional": ["x"], "opsets": {"a": 2}}],
        "passes": ["mine"],
    },
    {"rules": [{**RULE, "where": [{"attribute": "a", "equals": 1, "name": "n"}]}]},
    {"rules": [{**RULE, "where": [{"value": "x", "equals": 1, "tolerance": 0.1, "rank": 0}]}]},
    {"rules": [{**RULE, "where": [{"value": "x", "type": ["int8"], "same_shape": "y"}]}]},
    {"rules": [{**RULE, "where": [{"value": "x", "shape": ["...", "n", 3, {"min": 2}]}]}]},
    {"rules": [{**RULE, "where": [{"attribute": "a", "within": {"above": 0}}], "scope": "!a"}]},
    {"extends": []},
]
BAD = [
    [],
    {"pases": []},
    {"version": 2},
    {"batch_axis": {"a": "first"}},
    {"passes": FOLD},
    {"passes": [1]},
    {"passes": [{"options": {}}]},
    {"passes": [{"name": FOLD, "options": {"max_byte": 1}}]},
    {"passes": [{"name": FOLD, "options": {"max_bytes": "many"}}]},
    {"passes": [{"name": "dead_code_elimination_pass", "options": {"fast": True}}]},
    {"passes": [{"repeat": [FOLD], "max": 0}]},
    {"edits": [{"insert": FOLD}]},
    {"edits": [{"insert": FOLD, "before": FOLD, "at": 0}]},
    {"edits": [{"delete": -1}]},
    {"edits": [{"configure": FOLD, "options": {"max_bytes": 0.5}}]},
    {"shape": {"a": [1.5]}},
    {"dim": {"n": -1}},
    {"opset": 0},
    {"precision": "int3"},
    {"threads": "two"},
    {"plugins": "a.so"},
    {"rules": [{"name": "mine", "match": RULE["match"]}]},
    {"rules": [{**RULE, "when": []}]},
    {"rules": [{**RULE, "where": [{"value": "x"}]}]},
    {"rules": [{**RULE, "where": [{"value": "x", "rank": -1}]}]},
    {"rules": [{**RULE, "where": [{"attribute": "a", "rank": 1}]}]},
    {"rules": [{**RULE, "where": [{"value": "x", "elements": {}}]}]},
    {"extends": 1},
]


def test_the_committed_schema_is_current(tenon):
    text = schema_text(tenon.json("passes", "--all"))
    jsonschema.Draft7Validator.check_schema(json.loads(text))
    if os.environ.get("TENON_UPDATE_GOLDENS"):
        FILE.write_text(text)
    assert FILE.read_text() == text, "run ./dev test --update-goldens"


def test_it_has_every_key_that_the_reader_allows():
    sources = "".join(path.read_text() for path in (ROOT / "pass_builder").rglob("*.cc"))
    lists = re.findall(r"(?:AllowKeys\(|keys =)\s*\{(.*?)\}", sources, re.S)
    allowed = set(re.findall(r'"([^"]+)"', "".join(lists)))
    described = set()

    def collect(node):
        described.update(node.get("properties", {}))
        return node

    json.loads(FILE.read_text(), object_hook=collect)
    assert {"version", "where", "before"} <= allowed <= described


@pytest.mark.parametrize(("sample", "good"), [(s, s in GOOD) for s in GOOD + BAD], ids=str)
def test_the_schema_and_the_reader_agree(tenon, sample, good):
    assert jsonschema.Draft7Validator(json.loads(FILE.read_text())).is_valid(sample) == good
    (tenon.folder / "p.json").write_text(json.dumps(sample))
    tenon("passes", "--pipeline", "p.json", status=0 if good else 1)


@pytest.mark.parametrize("target", ["onnx", "cpu"])
def test_what_tenon_writes_is_valid(tenon, target):
    jsonschema.validate(tenon.json("passes", "--target", target), json.loads(FILE.read_text()))
