"""The commands, pipeline files and bad input, as a user meets them."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

MODEL = Path(__file__).resolve().parents[2] / "examples/model.onnxtxt"
IMAGE = np.arange(8, dtype=np.float32).reshape(2, 1, 2, 2)


@pytest.fixture
def model(tenon):
    proto = onnx.parser.parse_model(MODEL.read_text())
    onnx.save(proto, tenon.folder / "模型 1.onnx")
    return tenon.folder / "模型 1.onnx"


def with_pipeline(tenon, pipeline, *arguments, status=0):
    text = pipeline if isinstance(pipeline, str) else json.dumps(pipeline)
    (tenon.folder / "p.json").write_bytes(text.encode())
    return tenon(*arguments, "--pipeline", "p.json", status=status)


def test_opt_prints_a_table_and_writes_a_report(tenon, model):
    table = tenon(
        "opt", model, "-o", "o.onnx", "--passes", "conv_bn_fuse_pass", "--report", "r.json"
    )
    rows = [line.split() for line in table.stdout.splitlines()]
    assert ["BatchNormalization", "1", "0"] in rows
    assert ["all", "nodes", "7", "6"] in rows
    report = json.loads((tenon.folder / "r.json").read_text())
    assert (report["nodes_before"], report["nodes_after"]) == (7, 6)
    assert [(p["name"], p["rewrites"]) for p in report["passes"]] == [("conv_bn_fuse_pass", 1)]


def test_quiet_prints_nothing_and_the_same_job_gives_the_same_bytes(tenon, model):
    for name in "ab":
        result = tenon("opt", model, "-o", f"{name}.onnx", "--quiet", "--skip", "cpu_layout_pass")
        assert result.stdout + result.stderr == ""
    assert (tenon.folder / "a.onnx").read_bytes() == (tenon.folder / "b.onnx").read_bytes()


def test_bench_times_each_launch(tenon, model):
    np.savez(tenon.folder / "in.npz", image=IMAGE)
    result = tenon.json("bench", model, "--data", "in.npz", "--runs", "3", "--threads", "1")
    assert result["runs"] == 3
    assert {"median_ms", "first_result_ms", "arena_bytes"} <= set(result)
    assert {kernel["backend"] for kernel in result["kernels"]} == {"cpu"}
    reference = tenon.json(
        "bench", model, "--data", "in.npz", "--runs", "1", "--target", "reference"
    )
    assert {kernel["backend"] for kernel in reference["kernels"]} == {"reference"}


def test_print_and_viz_show_the_graph_as_read_unless_a_pipeline_flag_is_given(tenon, model):
    assert "BatchNormalization" in tenon("print", model).stdout
    assert "BatchNormalization" not in tenon("print", model, "--target", "onnx").stdout
    for suffix, start in (("dot", b"digraph"), ("svg", b"<?xml"), ("png", b"\x89PNG")):
        tenon("viz", model, "-o", f"g.{suffix}")
        assert (tenon.folder / f"g.{suffix}").read_bytes().startswith(start)


def test_debug_leaves_one_valid_dot_file_per_pass(tenon, model):
    entries = tenon.json("passes", "--target", "cpu")["passes"]
    runs = [run for e in entries for run in ([e] if isinstance(e, str) else e.get("repeat", [e]))]
    names = [run if isinstance(run, str) else run["name"] for run in runs]
    tenon("opt", model, "-o", "o.onnx", "--target", "cpu", "--debug", "dumps/deep")
    files = list((tenon.folder / "dumps/deep").glob("*_ir_*"))
    assert {f.name for f in files} == {f"{n}_ir_{name}.dot" for n, name in enumerate(names)}
    drawn = subprocess.run([os.environ["TENON_DOT"], "-Tplain", *files], capture_output=True)
    assert (drawn.returncode, drawn.stderr) == (0, b"")


def test_edits_apply_in_order_and_flags_on_top(tenon):
    pipeline = {
        "passes": ["fc_fuse_pass", {"repeat": ["conv_bn_fuse_pass", "fc_fuse_pass"], "max": 2}],
        "edits": [
            {"delete": "fc_fuse_pass"},
            {"insert": "pad_fuse_pass", "before": "conv_bn_fuse_pass"},
            {"insert": "constant_folding_pass", "at": 0},
            {"append": "share_weights_pass"},
            {"append": "graph_viz_pass"},
            {"delete": 3},
            {"configure": "constant_folding_pass", "options": {"max_bytes": 1e3}},
        ],
    }
    shown = with_pipeline(
        tenon, pipeline, "passes", "--json", "--skip", "share_weights_pass"
    ).stdout
    assert json.loads(shown)["passes"] == [
        {"name": "constant_folding_pass", "options": {"max_bytes": 1000}},
        {"repeat": ["pad_fuse_pass", "conv_bn_fuse_pass"], "max": 2},
    ]
    assert with_pipeline(tenon, shown, "passes", "--json").stdout == shown


def test_the_listing_of_any_flags_is_a_pipeline_that_lists_the_same(tenon):
    flags = [
        "--target",
        "cpu",
        "--debug",
        str(tenon.folder / "d"),
        "--shape",
        "x=n,3",
        "--opset",
        13,
    ]
    shown = tenon("passes", "--json", *flags, "--const", "k=1,2", "--type", "x=int32").stdout
    assert with_pipeline(tenon, shown, "passes", "--json").stdout == shown


def test_paths_are_relative_to_the_pipeline_file_however_it_was_saved(tenon, model):
    (tenon.folder / "job").mkdir()
    text = '\ufeff{\r\n // Dumps.\r\n "passes": ["fc_fuse_pass"], "debug": "dumps"\r\n}\r\n'
    (tenon.folder / "job/p.json").write_bytes(text.encode())
    tenon("opt", model, "-o", "o.onnx", "--pipeline", "job/p.json")
    assert (tenon.folder / "job/dumps/0_ir_fc_fuse_pass.dot").exists()


@pytest.mark.parametrize(
    ("pipeline", "expected"),
    [
        ({"pases": []}, "$.pases: unknown key 'pases'\n  [Hint: Did you mean 'passes'?]"),
        (
            {"passes": [{"repeat": ["fc_fuse"]}]},
            "$.passes[0].repeat[0]: there is no pass 'fc_fuse'",
        ),
        ({"passes": "fc_fuse_pass"}, "$.passes: expected a list"),
        (
            {"passes": [{"name": "constant_folding_pass", "options": {"max_byte": 1}}]},
            "$.passes[0].options.max_byte: constant_folding_pass has no option",
        ),
        ({"edits": [{"delete": "fc_fuse"}]}, "$.edits[0].delete: there is no pass"),
        ({"edits": [{"insert": "fc_fuse_pass"}]}, "$.edits[0]: this is not one edit"),
        ({"edits": [{"insert": "fc_fuse_pass", "at": 999}]}, "(OutOfRange) p.json: $.edits[0]"),
        ({"edits": [{"append_analysis": "fc_fuse_pass"}]}, "belongs in the other list"),
        ({"version": 2}, "(Unimplemented) p.json: $.version"),
        ({"target": "gpu"}, "$.target: there is no target 'gpu'"),
        ('{\n"passes": [,]}', "line 2"),
        ('{"passes": [], "passes": []}', "appears twice"),
        ("[" * 10000, "(ResourceExhausted)"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_faulty_pipeline_is_refused_with_its_place(tenon, model, pipeline, expected):
    assert expected in with_pipeline(tenon, pipeline, "opt", model, "-o", "o.onnx", status=1).stderr
    assert not (tenon.folder / "o.onnx").exists()


def test_a_bad_model_is_named_and_leaves_no_output(tenon, model):
    (tenon.folder / "cut.onnx").write_bytes(model.read_bytes()[:200])
    cyclic = onnx.load(model)
    cyclic.graph.node[0].input[0] = "p"
    onnx.save(cyclic, tenon.folder / "cyclic.onnx")
    before = set(tenon.folder.iterdir())
    for name, category in (
        ("none", "NotFound"),
        ("cut", "InvalidArgument"),
        ("cyclic", "InvalidArgument"),
    ):
        message = tenon("opt", f"{name}.onnx", "-o", "o.onnx", status=1).stderr
        assert message.startswith(f"({category})")
        assert f"{name}.onnx" in message
    assert set(tenon.folder.iterdir()) == before


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        ({}, "'image'"),
        ({"imge": IMAGE}, "Did you mean 'image'?"),
        ({"image": IMAGE[0]}, "'image'"),
        ({"image": IMAGE.astype(np.float64)}, "float64"),
        ({"image": np.array(["a"])}, "'image' is string"),
    ],
)
def test_a_bad_input_is_named_and_leaves_no_output(tenon, model, inputs, expected):
    np.savez(tenon.folder / "in.npz", **inputs)
    assert expected in tenon("run", model, "--data", "in.npz", "-o", "o.npz", status=1).stderr
    assert not (tenon.folder / "o.npz").exists()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("array", [IMAGE, np.asfortranarray(IMAGE), IMAGE.astype(">f4")])
def test_an_archive_reads_the_same_however_it_was_saved(tenon, model, ort, save, array):
    save(tenon.folder / "in.npz", image=array)
    expected = ort(model, {"image": IMAGE})["scores"]
    np.testing.assert_allclose(tenon.run(model, "in.npz")["scores"], expected, rtol=1e-5)


@pytest.mark.parametrize(
    "arguments", [[], ["optimise"], ["opt", "m.onnx"], ["print", "m", "--dim", "n"]]
)
def test_a_bad_command_line_exits_with_2(tenon, arguments):
    assert tenon(*arguments, status=2).stderr.startswith("(InvalidArgument)")


@pytest.mark.parametrize(
    ("stated", "batch"), [(["batch", 99], "batch"), (["stale", 2], None), (None, None)]
)
def test_value_info_is_written_for_the_tensors_that_had_it(tenon, model, stated, batch):
    """It names no size that the source did not, since runtimes choose their fusions by those."""
    proto = onnx.load(model)
    proto.graph.value_info.append(onnx.helper.make_tensor_value_info("f", 1, stated))
    onnx.save(proto, model)
    tenon("opt", model, "-o", "o.onnx", "--no-passes")
    expected = onnx.helper.make_tensor_value_info("f", 1, [batch, 2])
    assert list(onnx.load(tenon.folder / "o.onnx").graph.value_info) == [expected]


def test_an_unknown_command_is_named(tenon):
    assert (
        "no command 'explian'\n  [Hint: Did you mean 'explain'?]"
        in tenon("explian", status=2).stderr
    )


def test_bench_puts_each_kernel_against_its_roofline(tenon):
    (tenon.folder / "product.onnxtxt").write_text(
        '<ir_version: 8, opset_import: ["": 17]> '
        "g (float[m,4] a, float[4,5] b) => (float[m,5] y) { y = MatMul(a, b) }"
    )
    np.savez(tenon.folder / "ab.npz", a=np.ones((3, 4), "f4"), b=np.ones((4, 5), "f4"))
    result = tenon.json("bench", "product.onnxtxt", "--data", "ab.npz", "--runs", "1")
    (kernel,) = result["kernels"]
    assert (kernel["flops"], kernel["bytes"]) == (2 * 3 * 4 * 5, 4 * (12 + 20 + 15))
    least = max(120 / result["peak_gflops"], 188 / result["peak_gigabytes_per_second"]) / 1e6
    assert kernel["roofline_ms"] == pytest.approx(least)


def test_version(tenon):
    assert re.fullmatch(r"tenon \d+\.\d+\.\d+\n", tenon("--version").stdout)
