"""Pipeline files that start from others."""

import json

import pytest

FOLD, DEAD = "constant_folding_pass", "dead_code_elimination_pass"


def rule(name, op="Abs"):
    return {"name": name, "match": f"(x) => (y) {{ y = {op}(x) }}", "replace": "(x) => (x) {}"}


def write(tenon, **files):
    for name, contents in files.items():
        path = tenon.folder / f"{name.replace('_', '/')}.json"
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(contents))


def test_a_file_adds_to_its_base_and_outranks_it(tenon):
    base = {"passes": [FOLD, "a"], "rules": [rule("a"), rule("spare")], "threads": 3, "opset": 15}
    own = {"edits": [{"append": DEAD}], "rules": [rule("a", "Neg")], "opset": 17}
    write(tenon, base=base, p={"extends": "base.json", **own})
    job = tenon.json("passes", "--pipeline", "p.json")
    assert (job["passes"], job["threads"], job["opset"]) == ([FOLD, "a", DEAD], 3, 17)
    assert job["rules"] == [rule("spare"), rule("a", "Neg")]
    assert tenon("passes", "--pipeline", "p.json").stderr == ""


def test_paths_are_relative_to_the_file_that_has_them(tenon):
    write(
        tenon,
        team_root={"debug": "dumps"},
        team_base={"extends": "root.json"},
        job_p={"extends": "../team/base.json"},
    )
    folder = tenon.json("passes", "--pipeline", "job/p.json")["debug"]
    assert (tenon.folder / folder).resolve() == (tenon.folder / "team/dumps").resolve()


def test_a_file_that_is_reached_twice_applies_once(tenon):
    write(
        tenon,
        root={"passes": [FOLD]},
        a={"extends": "root.json", "edits": [{"append": DEAD}]},
        b={"extends": "./root.json", "edits": [{"append": FOLD}]},
        p={"extends": ["a.json", "b.json"]},
    )
    assert tenon.json("passes", "--pipeline", "p.json")["passes"] == [FOLD, DEAD, FOLD]


def test_a_base_edits_the_list_of_the_final_target(tenon):
    write(
        tenon,
        base={"target": "nowhere.json", "edits": [{"append": FOLD}]},
        p={"extends": "base.json", "target": "onnx"},
    )
    usual = tenon.json("passes", "--target", "onnx")["passes"]
    assert tenon.json("passes", "--pipeline", "p.json")["passes"] == [*usual, FOLD]


@pytest.mark.parametrize(
    ("base", "words"),
    [
        ({"extends": "p.json"}, ["base.json: $.extends: ", "in a circle", "p.json -> "]),
        ({"extends": ["base.json"]}, ["base.json: $.extends[0]: ", "in a circle"]),
        ({"extends": "gone.json"}, ["base.json: $.extends: ", "gone.json"]),
        ({"passes": ["no_such_pass"]}, ["base.json: $.passes[0]: "]),
    ],
)
def test_a_fault_names_the_file_that_has_it(tenon, base, words):
    write(tenon, base=base, p={"extends": "base.json"})
    error = tenon("passes", "--pipeline", "p.json", status=1).stderr
    assert all(word in error for word in words), error


def test_no_output_lands_on_a_base(tenon):
    write(tenon, base={}, p={"extends": "base.json"})
    (tenon.folder / "m.onnxtxt").write_text(
        '<ir_version: 8, opset_import: ["": 17]> g (float[2] x) => (float[2] y) { y = Abs(x) }'
    )
    tenon("opt", "m.onnxtxt", "-o", "o.onnx", "--pipeline", "p.json")
    tenon("opt", "m.onnxtxt", "-o", "base.json", "--pipeline", "p.json", status=1)
    assert (tenon.folder / "base.json").read_text() == "{}"
