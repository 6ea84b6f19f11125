"""`tenon explain`, and the guides that show it."""

import json

import pytest

HEAD = '<ir_version: 8, opset_import: ["": 17]> g (float[4] x) => (float[4] y)'


def rule(name, match, replace, **more):
    return {
        "name": name,
        "match": f"(x) => (y) {{ {match} }}",
        "replace": f"(x) => (y) {{ {replace} }}",
        **more,
    }


RULES = [
    rule("picky", "a = Abs(x) y = Neg(a)", "y = Sign(x)", where=[{"value": "x", "rank": 2}]),
    rule("fuse", "a = Abs(x) y = Neg(a)", "y = Sign(x)"),
    rule("fuse_more", "s = Sign(x) y = Exp(s)", "y = Cos(x)"),
    rule("break_up", "y = Abs(x)", "y = Relu(x)"),
    {"name": "drop", "match": "(x) => (y) { y = Exp(x) }", "replace": "(x) => (x) {}"},
]
BODY = "[abs] a = Abs(x) [neg] n = Neg(a) [exp] y = Exp(n)"
MISS = "picky missed at 'neg': x_rank: x ('x') is float32[4], not of rank 2\n"


@pytest.fixture
def explain(tenon):
    def run(passes, *flags, body=BODY):
        (tenon.folder / "m.onnxtxt").write_text(f"{HEAD} {{ {body} }}")
        (tenon.folder / "p.json").write_text(json.dumps({"rules": RULES, "passes": passes}))
        return tenon("explain", "m.onnxtxt", "--pipeline", "p.json", *flags).stdout

    return run


def test_twelve_equal_layers_make_one_line(explain):
    names = ["x", *"abcdefghijk", "y"]
    body = " ".join(
        f"t{b} = Abs({a}) {b} = Neg(t{b})" for a, b in zip(names, names[1:], strict=False)
    )
    assert explain(["fuse"], body=body) == "fuse fired at 'a' and 11 more\n"
    assert explain(["picky"], body=body) == MISS.replace("'neg'", "'a' and 11 more")
    assert len(json.loads(explain(["picky"], "--json", body=body))["remarks"]) == 12


def test_a_miss_at_a_node_that_was_later_fused_is_dropped(explain):
    assert explain(["picky"]) == MISS
    assert explain(["picky", "fuse"]) == "fuse fired at 'neg'\n"


def test_a_miss_of_a_repeated_pass_is_neither_doubled_nor_lost(explain):
    assert explain([{"repeat": ["picky", "drop"]}, "picky"], "--pass", "picky") == MISS
    assert explain([{"repeat": ["picky", "break_up"]}], "--pass", "picky") == MISS


@pytest.mark.parametrize("name", ["abs", "a"])
def test_a_node_is_followed_through_the_matches_that_it_was_inside(explain, name):
    assert explain(["fuse", "fuse_more"], "--node", name) == (
        "Abs 'abs' was fused into Sign 'neg' by fuse, then fused into Cos 'exp' by fuse_more.\n\n"
        "fuse fired at 'neg'\nfuse_more fired at 'exp'\n"
    )


def test_a_node_that_was_removed_or_left(explain):
    assert explain(["drop"], "--node", "exp").startswith("Exp 'exp' was removed by drop.")
    assert explain(["picky"], "--node", "neg") == f"Neg 'neg' is still there.\n\n{MISS}"
    assert explain(["picky"], "--node", "abs") == f"Abs 'abs' is still there.\n\nNear it:\n{MISS}"


def test_unknown_names_get_the_nearest(tenon, explain):
    explain([])
    assert "Did you mean 'abs'" in tenon("explain", "m.onnxtxt", "--node", "abz", status=1).stderr
    assert "'fc_fuse_pass'" in tenon("explain", "m.onnxtxt", "--pass", "fc_fuse", status=1).stderr
    idle = tenon("explain", "m.onnxtxt", "--pass", "fc_fuse_pass", "--no-passes")
    assert "never ran" in idle.stderr
