"""No output harms a file: not one that the job reads, another output, or the file it replaces."""

import json
import os
import signal
import stat
import subprocess
import sys
import time

import numpy as np
import onnx
import pytest
import tenon as module

from tests.python.caffe_files import layer, write_net
from tests.python.conftest import BINARY, ENVIRONMENT
from tests.python.paddle_files import operator, program, record, variable
from tests.python.small_models import normal, parse, save, save_rule

LAYER = "g (float[1,128] x) => (float[1,128] y) { i = Identity(x) m = MatMul(i, w) y = Relu(m) }"
X, W = normal(1, 128), normal(128, 128, seed=1)
CHIP = "--target chip.json"


@pytest.fixture(autouse=True)
def files(tmp_path):
    save(tmp_path / "m.onnx", LAYER, w=W)
    onnx.save(
        parse(LAYER, w=W), tmp_path / "e.onnx", save_as_external_data=True, location="w.onnx.data"
    )
    product = operator("mul", {"X": "x", "Y": "w"}, {"Out": "y"})
    (tmp_path / "p.pdmodel").write_bytes(program(variable("w", (2, 2), True), product))
    (tmp_path / "p.pdiparams").write_bytes(record(normal(2, 2)))
    dense = layer("InnerProduct", "inner_product_param { num_output: 2 bias_term: false }")
    write_net(tmp_path, {"x": (1, 2)}, dense, {"it": [normal(2, 2)]})
    np.savez(tmp_path / "in.npz", x=X)
    np.save(tmp_path / "x.npy", X)
    (tmp_path / "pipeline.json").write_text("{}")
    (tmp_path / "chip.json").write_text('["MatMul"]')
    save_rule(tmp_path / "wrong.json", "y = Relu(x)", "y = Abs(x)")


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def assert_right(ort, model):
    np.testing.assert_allclose(ort(model, {"x": X})["y"], np.maximum(X @ W, 0), atol=1e-4)


def assert_refused(tenon, command, cause):
    before = contents(tenon.folder)
    said = tenon(*command.split(), status=1).stderr
    assert said.startswith("(InvalidArgument)") and cause in said
    assert contents(tenon.folder) == before


@pytest.mark.parametrize(
    "command",
    [
        "opt e.onnx -o w.onnx --external-data",
        "opt e.onnx -o w.onnx --external-data --verify --report r.json",
        "opt e.onnx -o w.onnx.data",
        "opt e.onnx -o e.onnx --report w.onnx.data",
        "opt m.onnx -o o.onnx --report m.onnx",
        "opt net.prototxt -o net.prototxt",
        "opt net.prototxt -o net.caffemodel",
        "opt p.pdmodel -o p.pdmodel",
        "opt p.pdmodel -o ./p.pdiparams",
        "opt m.onnx -o pipeline.json --pipeline pipeline.json",
        f"opt m.onnx -o chip.json {CHIP}",
        "opt m.onnx -o in.npz --calibration in.npz",
        "opt m.onnx -o in.npz --data in.npz",
        "opt m.onnx -o x.npy --const x=x.npy",
        "run m.onnx --data in.npz -o m.onnx",
        "run m.onnx --data in.npz -o in.npz",
        "bench e.onnx --runs 1 -o w.onnx.data",
        f"partition m.onnx {CHIP} -o parts --report chip.json",
    ],
)
def test_an_output_may_not_be_an_input(tenon, command):
    assert_refused(tenon, command, "which this job reads")


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("o.npz", "run m.onnx --data in.npz -o o.npz"),
        ("g.dot", "viz m.onnx -o g.dot"),
        ("o.onnx.data", "opt m.onnx -o o.onnx --external-data"),
        ("d/0_ir_fc_fuse_pass.dot", "opt m.onnx -o o.onnx --passes fc_fuse_pass --debug d"),
        ("d/manifest.json", f"partition m.onnx {CHIP} -o d"),
    ],
)
def test_nor_a_link_to_one(tenon, tmp_path, link, name, command):
    (tmp_path / "d").mkdir()
    link(tmp_path / "m.onnx", tmp_path / name)
    assert_refused(tenon, command, "would overwrite 'm.onnx'")


@pytest.mark.parametrize(
    "command",
    [
        "opt m.onnx -o o.onnx --report ./o.onnx",
        "opt m.onnx -o o.onnx --external-data --report o.onnx.data",
        "opt m.onnx -o /dev/stdout --report /dev/fd/1",
        "run m.onnx --data in.npz -o o --report o",
        f"partition m.onnx {CHIP} -o parts --report parts/manifest.json",
    ],
)
def test_two_outputs_may_not_be_one_file(tenon, command):
    assert_refused(tenon, command, "are the same file")


def test_partition_does_not_clear_away_the_part_that_it_reads(tenon):
    tenon(*f"partition m.onnx {CHIP} -o parts".split())
    assert_refused(tenon, f"partition parts/part_1_host.onnx {CHIP} -o parts", "this job reads")


def test_a_reproducer_spares_the_pipeline_that_it_came_from(tenon, tmp_path):
    pipeline = (tmp_path / "wrong.json").rename(tmp_path / "repro.json")
    before = contents(tmp_path)
    found = tenon.json("bisect", "m.onnx", "--pipeline", pipeline, "-o", ".", status=3)
    assert "this job reads" in found["no_reproducer"] and contents(tmp_path) == before


@pytest.mark.parametrize("flags", [(), ("--verify",)])
def test_the_model_and_its_data_may_be_rewritten_in_place(tenon, tmp_path, ort, flags):
    (tmp_path / "m.onnx").chmod(0o600)
    for _ in range(2):
        tenon("opt", "m.onnx", "-o", "./m.onnx", "--external-data", *flags)
        assert_right(ort, tmp_path / "m.onnx")
    assert stat.S_IMODE((tmp_path / "m.onnx.data").stat().st_mode) == 0o600


def test_the_module_has_the_same_rules(tmp_path, ort):
    before = contents(tmp_path)
    settings = {"pipeline": tmp_path / "pipeline.json", "external_data": True}
    result = module.run_passes(tmp_path / "e.onnx", **settings)
    for name in ("w.onnx", "pipeline.json"):
        with pytest.raises(module.errors.InvalidArgument, match="this job reads"):
            result.save(tmp_path / name)
    assert contents(tmp_path) == before
    for name in ("o.onnx", "o.onnx", "e.onnx", "e.onnx"):
        result.save(tmp_path / name)
        assert_right(ort, tmp_path / name)


@pytest.mark.parametrize(
    ("command", "names"),
    [
        ("opt m.onnx -o o.onnx --report r.json", "o.onnx r.json"),
        ("opt m.onnx -o o.onnx --verify --external-data", "o.onnx o.onnx.data"),
        ("run m.onnx --data in.npz -o o.npz", "o.npz"),
        (f"partition m.onnx {CHIP} -o d", "d/part_0_chip.onnx d/manifest.json"),
    ],
)
def test_a_replaced_output_keeps_its_mode_its_owner_and_its_link(tenon, tmp_path, command, names):
    tenon(*command.split())
    owner = (1234, 4321) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    targets = {tmp_path / name: tmp_path / f"real_{i}" for i, name in enumerate(names.split())}
    for name, target in targets.items():
        name.rename(target).chmod(0o640)
        os.chown(target, *owner)
        os.utime(target, (0, 0))
        name.symlink_to(target)
    tenon(*command.split())
    for name, target in targets.items():
        status = target.stat()
        assert name.is_symlink() and status.st_mtime > 0
        assert (stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid) == (0o640, *owner)


def test_a_model_behind_a_link_finds_its_data_by_either_name(tenon, tmp_path, ort):
    (tmp_path / "store").mkdir()
    (tmp_path / "o.onnx").symlink_to("store/v2.onnx")
    tenon("opt", "m.onnx", "-o", "o.onnx", "--external-data")
    for name in ("o.onnx", "store/v2.onnx"):
        assert_right(ort, onnx.load(tmp_path / name))


def test_a_replaced_output_is_synced_before_it_is_renamed(tenon, tmp_path):
    (tmp_path / "spy.cc").write_text("""
        #include <fcntl.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        extern "C" int fsync(int file) { return write(2, "sync ", 5), syscall(SYS_fsync, file); }
        extern "C" int rename(const char* from, const char* to) {
          return write(2, "rename ", 7), syscall(SYS_renameat, AT_FDCWD, from, AT_FDCWD, to);
        }""")
    build = [os.environ["TENON_CXX"], "-shared", "-fPIC", "-w", "spy.cc", "-o", "spy.so"]
    subprocess.run(build, cwd=tmp_path, check=True)
    spy = {"LD_PRELOAD": str(tmp_path / "spy.so"), "ASAN_OPTIONS": "verify_asan_link_order=0"}
    said = tenon("opt", "m.onnx", "-o", "m.onnx", "--external-data", **spy).stderr
    assert said.split() == ["sync", "sync", "rename", "rename"]


def start(folder, command, **options):
    environment = {**ENVIRONMENT, "TMPDIR": str(folder)}
    return subprocess.Popen([BINARY, *command], cwd=folder, env=environment, **options)


@pytest.mark.parametrize("flags", [(), ("--verify",), ("--json",)])
@pytest.mark.parametrize("to_file", [False, True])
def test_a_model_goes_to_standard_output_alone(tenon, tmp_path, flags, to_file):
    tenon("opt", "m.onnx", "-o", "o.onnx")
    (tmp_path / "link").symlink_to("/proc/self/fd/1")
    with open(tmp_path / "captured", "w+b") as file:
        output = file if to_file else subprocess.PIPE
        command = ["opt", "m.onnx", "-o", "link", *flags]
        process = start(tmp_path, command, stdout=output, stderr=subprocess.PIPE)
        piped, said = process.communicate()
        file.seek(0)
        assert (piped or file.read()) == (tmp_path / "o.onnx").read_bytes()
    assert process.returncode == 0 and b"nodes" in said and (tmp_path / "link").is_symlink()


def test_a_pipe_takes_a_model_but_no_external_data(tenon, tmp_path, ort):
    os.mkfifo(tmp_path / "pipe")
    assert_refused(tenon, "opt m.onnx -o pipe --external-data", "not a regular file")
    process = start(tmp_path, ["opt", "m.onnx", "-o", "pipe", "--quiet"])
    assert_right(ort, onnx.load_from_string((tmp_path / "pipe").read_bytes()))
    assert process.wait() == 0


def wait_for(process, condition):
    while not condition():
        assert process.poll() is None
        time.sleep(0.001)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize(
    "command",
    ["opt slow.onnx -o o.onnx --verify", f"partition slow.onnx {CHIP} -o a/b --verify", "bisect"],
)
def test_an_interrupt_leaves_nothing(tmp_path, command, number):
    # The passes make a loop that never ends of one that does, so the check waits to be interrupted.
    save(
        tmp_path / "slow.onnx",
        """g (float[1] x) => (float[1] y) <int64 one = {1}, bool yes = {1}> {
          at = ArgMax(x)  ones = Add(at, one)  less = Neg(ones)  trips = Mul(less, many)
          y = Loop(trips, yes, x) <body = b (int64 i, bool c, float[1] v) => (bool d, float[1] u) {
            d = Identity(c)  u = Sin(v) }> }""",
        many=np.int64(1 << 40),
    )
    save_rule(tmp_path / "wrong.json", "y = Neg(x)", "y = Abs(x)")
    words = [*command.split(), "--pipeline", "wrong.json"]
    if command == "bisect":
        words = ["bisect", "m.onnx", "--check", "while [ -e {} ]; do sleep 0.05; done"]
    before = contents(tmp_path)
    process = start(tmp_path, words, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    wait_for(process, lambda: any(tmp_path.glob("*/*.onnx")))
    process.send_signal(number)
    assert process.wait() == -number
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_an_interrupt_in_python_leaves_whole_parts_or_none(tmp_path, name):
    # The signal comes while the parts are staged, or else after they are saved.
    script = f"""if True:
        import glob, os, signal, threading, time, tenon
        def interrupt():
            while not glob.glob(".parts*") + glob.glob("parts"): pass
            os.kill(os.getpid(), signal.{name})
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=interrupt, daemon=True).start()
        tenon.partition("long.onnx", "parts", target="chip.json")
        time.sleep(60)"""
    body = " ".join(f"m{i} = MatMul(h{i}, w) h{i + 1} = Sin(m{i})" for i in range(100))
    save(tmp_path / "long.onnx", f"g (float[1,128] h0) => (h100) {{ {body} }}", w=W)
    before = set(tmp_path.iterdir())
    ended = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert ended.returncode == -getattr(signal, name)
    left = {path.name: len(list(path.iterdir())) for path in set(tmp_path.iterdir()) - before}
    assert left in ({}, {"parts": 201})


@pytest.mark.parametrize("size", [0, 1 << 17])
def test_a_model_that_changes_under_opt_is_an_error(tmp_path, size):
    os.mkfifo(tmp_path / "report")
    command = ["opt", "e.onnx", "-o", "o.onnx", "--no-passes", "--report", "report"]
    # The report is written between the passes and the model, and waits for its reader.
    process = start(tmp_path, [*command, "--verbose"], stderr=subprocess.PIPE, text=True)
    assert any("ir_graph_to_program_pass" in line for line in process.stderr)
    (tmp_path / "w.onnx.data").write_bytes(bytes(size))
    (tmp_path / "report").read_bytes()
    assert "'w.onnx.data' has changed" in process.stderr.read()
    assert process.wait() == 1 and not (tmp_path / "o.onnx").exists()


def test_a_model_that_is_cut_short_under_bisect_is_an_error(tenon, tmp_path):
    # The second model that is written for the command has weights that are gone.
    before = set(tmp_path.iterdir())
    check = ": > w.onnx.data; false"
    result = tenon("bisect", "e.onnx", "--check", check, status=1, TMPDIR=str(tmp_path))
    assert "cut short" in result.stderr and set(tmp_path.iterdir()) == before


@pytest.mark.parametrize(
    "command",
    [
        "print odd.onnx",
        "print odd.onnx --json",
        "opt odd.onnx -o o.onnx --verify --verbose",
        "opt odd.onnx -o o.onnx --dim other=1",
        "run odd.onnx --data in.npz",
        "bench odd.onnx --runs 1",
        "compare odd.onnx odd.onnx",
        "diff odd.onnx m.onnx",
        "explain odd.onnx",
        "bisect odd.onnx --pipeline wrong.json",
    ],
)
def test_names_reach_the_terminal_escaped(tenon, tmp_path, command):
    model = parse("g (float[N,3] x) => (float[N,3] y) { i = Identity(x) y = Relu(i) }")
    odd = "\x1b[2J\x9b\x7f\u202e\x07"
    for port in (*model.graph.input, *model.graph.output):
        port.type.tensor_type.shape.dim[0].dim_param = "N" + odd
    for node in model.graph.node:
        node.name = node.op_type + odd
    model.graph.node[0].output[0] = model.graph.node[1].input[0] = "i" + odd
    onnx.save(model, tmp_path / "odd.onnx")
    result = tenon(*command.split(), status=None)
    said = result.stdout + result.stderr
    assert "[2J" in said and said.replace("\n", "").isprintable()
    if "--json" in command:
        json.loads(result.stdout)
