"""Runs the manual, and checks what it names. CONTRIBUTING.md has the rules for its blocks."""

import argparse
import functools
import importlib.util
import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

from tests.python.conftest import BINARY, ENVIRONMENT
from tests.python.manual_exceptions import (
    DEFINITIONS,
    DRAWINGS,
    NEEDS_CUDA,
    NOT_RUN,
    RUN_ELSEWHERE,
)
from tests.python.manual_files import IMAGE, write_files
from tests.python.manual_pages import PAGES, ROOT, Block, Page

WRITTEN = [page for page in PAGES if not page.is_generated]
FLAG = re.compile(r"(?<![\w-])--[a-z][\w-]*")
COMPILER = [os.environ["TENON_CXX"], *(f"-I{ROOT / path}" for path in ("", "api/include"))]


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@functools.cache
def printed(*arguments):
    return subprocess.check_output([BINARY, *arguments], text=True)


def tenon_commands():
    return re.findall(r"^  ([a-z][a-z-]*) ", printed("--help"), re.M)


def tenon_flags(*commands):
    return {flag for command in commands for flag in FLAG.findall(printed(command, "--help"))}


class ArgumentsAccepted(Exception):
    pass


def check_script_arguments(module, arguments):
    """Runs a script only until it has parsed its arguments."""
    path = ROOT / f"{module.replace('.', '/')}.py"
    if "argparse" not in path.read_text():
        assert arguments == []
        return

    def parse(parser, parse_args=argparse.ArgumentParser.parse_args):
        parse_args(parser, arguments)
        raise ArgumentsAccepted

    # Importing Paddle takes seconds, and no parser needs it.
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ArgumentsAccepted):
        patch.setattr(argparse.ArgumentParser, "parse_args", parse)
        patch.setitem(sys.modules, "paddle", mock.Mock())
        runpy.run_path(str(path), run_name="__main__")


def check_dev_arguments(words):
    """`./dev` builds, tests or measures, none of which fits inside a test."""
    usage = dict(re.findall(r"^(?:usage:)? +\./dev (\S+)(.*)", (ROOT / "dev").read_text(), re.M))
    match words:
        case ["arm"] | ["arm", "c++" | "run", *_]:
            pass
        case ["arm", "tenon", command, *arguments]:
            assert set(FLAG.findall(" ".join(arguments))) <= tenon_flags(command)
        case ["arm", "test", *arguments]:
            check_dev_arguments(["bazel", *arguments])
        case ["arm", *arguments]:
            check_dev_arguments(arguments)
        case ["python", "-m", module, *arguments] if module.startswith("benchmarks."):
            check_script_arguments(module, arguments)
        case ["python" | "bazel", *arguments]:
            for path in arguments:
                if path.startswith(("//", "tests/")):
                    assert (ROOT / path.lstrip("/").split(":")[0].removesuffix("...")).exists()
        case [command, *arguments]:
            assert command in usage
            assert all(flag in usage[command] for flag in FLAG.findall(" ".join(arguments)))


class Reader:
    """Follows one page, as a user would."""

    def __init__(self, page, tenon):
        self.page, self.tenon, self.folder = page, tenon, tenon.folder
        self.variables = {"array": IMAGE}
        path = [BINARY.parent, self.folder, Path(sys.executable).parent, ENVIRONMENT["PATH"]]
        self.environment = ENVIRONMENT | {"PATH": ":".join(map(str, path))}
        self.environment["CUDA_VISIBLE_DEVICES"] = ""
        self.environment["VIRTUAL_ENV"] = sys.prefix

    def execute(self, *command, status=0, **options):
        options |= {"cwd": self.folder, "env": self.environment, "text": True}
        result = subprocess.run(command, capture_output=True, **options)
        assert result.returncode == status, result.stdout[-2000:] + result.stderr[-2000:]
        return result

    def follow(self, block):
        if block.text.startswith(tuple(RUN_ELSEWHERE)):
            return
        if block.file_name:
            (self.folder / block.file_name).write_text(block.text)
        if block.language == "sh":
            self.run_shell(block)
        elif block.language == "console":
            self.compare_output(block)
        elif block.language == "python":
            exec(compile(block.text, block.place, "exec"), self.variables)
        elif any(map(block.quotes, self.page.linked_sources())):
            pass
        elif block.language == "cpp":
            self.run_cpp(block)
        elif block.language in ("json", "jsonc"):
            (self.folder / "block.json").write_text(block.text)
            flag = "--target" if '"operators"' in block.text else "--pipeline"
            self.tenon("explain", "model.onnx", flag, "block.json")
        elif block.language == "onnxtxt":
            self.tenon("print", block.file_name)
        else:
            assert block.text.startswith(tuple(DRAWINGS)), "nothing covers this block"

    def run_shell(self, block):
        script = []
        for command in block.commands():
            if any(re.match(pattern, command) for pattern in NOT_RUN):
                continue
            if command.startswith("./dev "):
                check_dev_arguments(shlex.split(command, comments=True)[1:])
            elif command.startswith("tenon-gpu-check/gpu-check"):
                arguments = shlex.split(command, comments=True)[1:]
                check_script_arguments("benchmarks.gpu_check", ["--cases=cases", *arguments])
            elif re.match(NEEDS_CUDA, command):
                assert "(Unavailable)" in self.execute("bash", "-c", command, status=1).stderr
            else:
                script.append(command)
        self.execute("bash", "-euxo", "pipefail", "-c", "\n".join(script))

    def compare_output(self, block):
        before, *sessions = re.split(r"^\$ ", block.text, flags=re.M)
        assert before == ""
        for session in sessions:
            command, expected = session.split("\n", 1)
            assert self.execute("bash", "-c", command).stdout == expected

    def run_cpp(self, block):
        compiler = [*COMPILER, f"-I{ROOT}/api/apollo/include", "-xc++", "-"]
        for start, context in DEFINITIONS.items():
            if block.text.startswith(start):
                self.execute(*compiler, "-std=c++20", "-fsyntax-only", input=context + block.text)
                return
        includes = re.compile(r"^#include .*\n", re.M)
        source = "#include <tenon/tenon.h>\n#include <iostream>\n"
        source += "".join(includes.findall(block.text))
        source += f"int main() {{\n{includes.sub('', block.text)}}}"
        library = Path(re.search(r"=> (\S*/libtenon.so)", self.execute("ldd", BINARY).stdout)[1])
        linking = [f"-L{library.parent}", f"-Wl,-rpath,{library.parent}", "-ltenon"]
        linking += ["-Wl,--allow-shlib-undefined", "-o", "block"]
        self.execute(*compiler, "-std=c++17", *linking, input=source)
        self.execute("./block")


@each([page for page in WRITTEN if page.blocks])
def test_its_blocks_work(page, tenon, monkeypatch):
    write_files(page.name, tenon.folder)
    monkeypatch.chdir(tenon.folder)
    reader = Reader(page, tenon)
    for block in page.blocks:
        print("Following", block.place)
        reader.follow(block)


@pytest.mark.large
@pytest.mark.parametrize("name", ["README.md", "docs/getting-started.md"])
def test_the_first_pages_work_on_their_own_model(name, tenon, monkeypatch):
    page = Page(ROOT / name)
    (download,) = [c for b in page.blocks for c in b.commands() if c.startswith("curl ")]
    monkeypatch.chdir(tenon.folder)
    subprocess.run(download, shell=True, check=True)
    reader = Reader(page, tenon)
    for block in page.blocks:
        reader.follow(block)


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("sh", "tenon passes --no-such-flag\ntrue"),
        ("sh", "./dev no-such-command"),
        ("sh", "./dev python -m benchmarks.graph_size --no-such-flag"),
        ("console", "$ tenon passes\nother output\n"),
        ("json", '{"no_such_key": 1}'),
        ("cmake", "project(no_such_file)\n"),
        ("", "tenon passes\n"),
    ],
)
def test_a_wrong_or_uncovered_block_fails(tenon, language, text):
    write_files("README.md", tenon.folder)
    with pytest.raises((AssertionError, SystemExit)):
        Reader(Page(ROOT / "README.md"), tenon).follow(Block("", language, "", text))


def test_every_exception_is_needed():
    blocks = [block for page in WRITTEN for block in page.blocks]
    commands = [line for block in blocks if block.language == "sh" for line in block.commands()]
    for pattern in [*NOT_RUN, NEEDS_CUDA]:
        assert any(re.match(pattern, command) for command in commands), pattern
    for start in [*RUN_ELSEWHERE, *DRAWINGS, *DEFINITIONS]:
        assert any(block.text.startswith(start) for block in blocks), start
    for test in RUN_ELSEWHERE.values():
        file, name = test.split("::")
        assert f"def {name}(" in (ROOT / "tests/python" / file).read_text()


@each(PAGES)
def test_its_links_resolve(page):
    assert "```" not in page.prose, "a fence is not closed"
    for path, anchor in page.links():
        assert path.exists()
        assert not anchor or anchor in Page(path).anchors(), path


@each(WRITTEN)
def test_the_commands_and_flags_that_it_names_exist(page):
    scripts = [ROOT / "dev", *ROOT.glob("benchmarks/*.py")]
    if page.name == "docs/from-onnxsim.md":
        onnxsim = Path(importlib.util.find_spec("onnxsim").origin)
        scripts = [onnxsim.with_name("onnx_simplifier.py")]
    known = tenon_flags(*tenon_commands()).union(*(FLAG.findall(s.read_text()) for s in scripts))
    known |= tenon_flags("--help")
    for text in page.quoted:
        program, *words = text.split()
        if program == "./dev":
            check_dev_arguments(words)
        elif program == "tenon" and words and words[0] in tenon_commands():
            assert set(FLAG.findall(text)) <= tenon_flags(words[0]), text
        elif program in ("tenon", *tenon_commands()) or FLAG.match(program):
            assert program != "tenon" or not words or FLAG.match(words[0]), text
            assert set(FLAG.findall(text)) <= known, text


@each(WRITTEN)
def test_the_passes_and_paths_that_it_names_exist(page):
    known = printed("passes", "--all") + "".join(block.text for block in page.blocks)
    if page.name in ("docs/from-paddle.md", "CHANGELOG.md"):
        known += (ROOT / "pass_builder/paddle_names.cc").read_text()
    passes = set(re.findall(r"\w+_pass\b", known))
    for text in page.quoted:
        if re.fullmatch(r"[a-z]\w*_pass", text):
            assert text in passes
        elif (path := re.fullmatch(r"(\w+)/[\w./*-]*", text)) and (ROOT / path[1]).is_dir():
            assert path[1] in ("dist", "out") or list(ROOT.glob(text)), text


def test_the_index_has_every_page():
    linked = {path for path, _ in Page(ROOT / "README.md").links()}
    assert {page.name for page in PAGES if page.path not in linked} == {"README.md"}


def test_the_page_of_commands_has_every_command_and_flag():
    page = Page(ROOT / "docs/commands.md")
    assert set(tenon_commands()) <= {text.split()[0] for text in page.quoted}
    assert tenon_flags(*tenon_commands()) <= set(FLAG.findall(page.prose))
