"""Rules of the source tree that the compiler cannot see."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
INCLUDE = re.compile(r'^#include ["<]([^">]+)[">]', re.MULTILINE)

# The one list of layers is the one that sets Bazel's visibility.
(_LIST,) = (
    s for s in ast.parse((ROOT / "tools/bazel/BUILD").read_text()).body if type(s) is ast.Assign
)
LAYERS = ast.literal_eval(_LIST.value)
LEVEL = {folder: level for level, layer in enumerate(LAYERS) for folder in layer}


def sources(folder):
    return sorted(path for path in (ROOT / folder).rglob("*") if path.suffix in (".cc", ".h"))


@pytest.mark.parametrize("folder", [folder for folder in LEVEL if (ROOT / folder).is_dir()])
def test_a_folder_includes_only_from_lower_layers(folder):
    def layer_of(path):
        return max((name for name in LEVEL if path.startswith(name + "/")), default=None)

    for path in sources(folder):
        own = layer_of(str(path.relative_to(ROOT)))
        for included in INCLUDE.findall(path.read_text()):
            if (other := layer_of(included)) not in (None, own):
                assert LEVEL[other] < LEVEL[own], f"{path} includes {included}"


def test_every_folder_of_code_has_a_layer():
    folders = [path for path in ROOT.iterdir() if path.is_dir() and not path.is_symlink()]
    with_code = {path.name for path in folders if path.name[0] != "." and sources(path.name)}
    assert with_code - {"dist", "out"} <= set(LEVEL)


def test_only_a_targets_own_folder_tests_its_name(tenon):
    names = "|".join(tenon.json("passes", "--all")["targets"])
    comparison = re.compile(rf'target\S* [=!]= "({names})"|target\S*\.name [=!]=')
    testers = {
        path.relative_to(ROOT).parts[:2]
        for folder in LEVEL.keys() - {"tests"}
        for path in sources(folder)
        if comparison.search(path.read_text())
    }
    assert testers == {("backends", "cpu")}


def test_public_headers_hold_standard_types_only():
    pending = list((ROOT / "api/include/tenon").glob("*.h"))
    seen = set(pending)
    while pending:
        for included in INCLUDE.findall(pending.pop().read_text()):
            path = ROOT / ("api/include" if included.startswith("tenon/") else "") / included
            assert path.exists() or "/" not in included, f"{included} is public"
            if path.exists() and path not in seen:
                seen.add(path)
                pending.append(path)


def test_each_condition_of_each_pass_is_seen_to_refuse(tenon):
    untested = []
    for entry in tenon.json("passes", "--all")["passes"]:
        files = (ROOT / "tests").rglob(f"{entry['name']}_test.cc")
        text = "".join(path.read_text() for path in files)
        untested += [
            f"{entry['name']}: {condition}"
            for condition in entry["conditions"]
            # The driver adds this one to every rule that reassociates, and has the tests for it.
            if condition != "not_magnified" and not re.search(rf'==\s*"{condition}"', text)
        ]
    assert untested == []
