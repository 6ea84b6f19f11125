"""Caffe's files as a whole: their generations, inputs, phases and weights, and what is refused."""

import os
import random
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.python.caffe_files import assert_same, caffemodel, field, layer, write_net

X = np.float32([[1, -2, 3]])
W, B = np.float32([[1, 2, 3], [-1, 0, -1]]), np.float32([10, 1])
Y = {"y": [[16, -3]]}
FC = layer("InnerProduct", "inner_product_param { num_output: 2 }", name="fc")
WEIGHTS = {"fc": [W, B]}


def run(tenon, net, *flags):
    return tenon.run(net, {"x": X}, *flags)


def refusal(tenon, net, *flags):
    return tenon("opt", net, "-o", "out.onnx", *flags, status=1).stderr


@pytest.mark.parametrize(
    "form", [{"generation": 0, "legacy": True}, {"generation": 1, "legacy": True}, {"double": True}]
)
def test_weights_of_each_generation(tenon, form):
    net = write_net(tenon.folder, {"x": X}, FC, WEIGHTS | {"loss": [B]}, **form)
    with net.with_suffix(".caffemodel").open("ab") as file:
        file.write(field(100, field(1, b"data") + field(137, b"\xff\xff") + field(4008, 1)))
    assert_same(run(tenon, net), Y)


def test_old_layers(tenon):
    text = """layers { name: "fc" type: INNER_PRODUCT bottom: "x" top: "y" blobs_lr: 1
                       inner_product_param { num_output: 2 } }
              layers { name: "relu" type: RELU bottom: "y" top: "y" }"""
    assert_same(run(tenon, write_net(tenon.folder, {"x": X}, text, WEIGHTS)), {"y": [[16, 0]]})


@pytest.mark.parametrize(
    "declaration",
    [
        "input: 'x' input_dim: 1 input_dim: 3 input_dim: 1 input_dim: 1",
        "layer { type: 'Input' top: 'x' input_param { shape: < dim: [1, 3, 1, 1] > } }",
        "layer { type: 'MemoryData' top: 'x' top: 'label'"
        " memory_data_param { batch_size: 1 channels: 3 height: 1 width: 1 } }",
    ],
)
def test_each_way_to_declare_an_input(tenon, declaration):
    net = write_net(tenon.folder, {}, f"{declaration}\n{FC}", WEIGHTS)
    assert "input x: float32[1, 3, 1, 1]" in tenon("print", net).stdout
    assert "y: float32[batch, 2]" in tenon("print", net, "--shape=x=batch,3,1,1").stdout


def test_a_file_as_windows_saves_it(tenon):
    folder = tenon.folder / "我的 模型"
    folder.mkdir()
    net = write_net(folder, {"x": X}, "# 注释 {\n" + FC, WEIGHTS)
    net.write_bytes(b"\xef\xbb\xbf" + net.read_bytes().replace(b"\n", b"\r\n") + b"# \xd7\xa2")
    assert_same(run(tenon, net), Y)


def test_the_extension_pt_is_apollos_or_else_pytorchs(tenon):
    net = write_net(tenon.folder, {"x": X}, FC).rename(tenon.folder / "deploy.pt")
    (tenon.folder / "deploy.model").write_bytes(caffemodel(WEIGHTS))
    assert_same(run(tenon, net, "--weights=deploy.model"), Y)
    net.write_bytes(b"PK\3\4\0\0")
    assert "PyTorch" in refusal(tenon, net)


def test_a_name_means_a_blobs_last_version(tenon):
    text = layer("Power", "power_param { scale: 2 }", "x", "x", "twice")
    text += layer("Split", "", "x", "a b c", "split") + layer("AbsVal", "", "a", "early", "abs")
    text += layer("ReLU", "", "a", "a", "relu") + layer("Silence", "", "c", "", "mute")
    net = write_net(tenon.folder, {"x": X}, text)
    got = run(tenon, net)
    assert sorted(got) == ["a", "b", "early"]
    assert_same(got, {"a": [[2, 0, 6]], "b": 2 * X, "early": [[2, 4, 6]]})
    assert_same(run(tenon, net, "--outputs=x@twice,c"), {"x@twice": 2 * X, "c": 2 * X})


def test_phase_rules(tenon):
    kept = ["include { phase: TEST }", "exclude { phase: TRAIN }", "include { stage: 'on' }"]
    kept += ["include { phase: TRAIN } include { not_stage: 'off' max_level: 0 }"]
    dropped = ["include { phase: TRAIN }", "exclude {}", "include { stage: ['on', 'off'] }"]
    dropped += ["include { min_level: 1 }", "include { not_stage: 'on' }"]
    text = "state { stage: 'on' }" + "".join(layer("Unheard", rule) for rule in dropped)
    text += "".join(layer("ReLU", rule, tops=f"y{i}") for i, rule in enumerate(kept))
    assert len(run(tenon, write_net(tenon.folder, {"x": X}, text))) == len(kept)


def test_shared_weights_need_be_stored_only_once(tenon):
    params = "param { name: 'w' } param { name: 'b' } inner_product_param { num_output: 2 }"
    text = layer("InnerProduct", params, tops="z") + layer("InnerProduct", params, name="fc")
    net = write_net(tenon.folder, {"x": X}, text, WEIGHTS)
    assert_same(run(tenon, net), Y | {"z": Y["y"]})


def test_only_a_frozen_filler_stands_in_for_weights(tenon):
    scale = "scale_param { filler { value: 2 } }"
    net = write_net(tenon.folder, {"x": X}, layer("Scale", scale), WEIGHTS)
    assert "Scale layer 'it': its weights are not in" in refusal(tenon, net)
    write_net(tenon.folder, {"x": X}, layer("Scale", "param { lr_mult: 0 } " + scale))
    assert_same(run(tenon, net), {"y": 2 * X})


def test_the_weights_file_is_found_only_if_it_is_certain(tenon):
    net = write_net(tenon.folder, {"x": X}, FC)
    for name in ("other.prototxt", "other.caffemodel"):
        (tenon.folder / name).write_text("")
    assert "layer 'fc': there is no file for its weights" in refusal(tenon, net)
    assert "input fc/weight: float32[2, 3]" in tenon("print", net).stdout
    tenon("viz", net, "-o", "net.dot")
    assert "fc/weight" in (tenon.folder / "net.dot").read_text()
    (tenon.folder / "iter_1.caffemodel").write_bytes(caffemodel(WEIGHTS))
    assert_same(run(tenon, net), Y)
    (tenon.folder / "iter_2.caffemodel").write_bytes(caffemodel({"fc": [W, B + 1]}))
    assert "Choose among" in refusal(tenon, net)
    assert_same(run(tenon, net, "--weights=iter_2.caffemodel"), {"y": [[17, -2]]})


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (caffemodel({"fc": [W.T, B]}), "'fc': its weight must have shape [2, 3], but is stored as"),
        (caffemodel({"fc": [W]}), "'fc': its bias is missing"),
        (caffemodel({"fc": [W, B, B]}), "'fc': the weights have 3 blobs for it, but it takes 2"),
        (caffemodel({"other": [W, B]}), "'fc': its weights are not in"),
        (caffemodel(WEIGHTS)[:-3], "cut short"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
    ids=range(6),
)
def test_bad_weights(tenon, contents, message):
    (tenon.folder / "net.caffemodel").write_bytes(contents)
    assert message in refusal(tenon, write_net(tenon.folder, {"x": X}, FC))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (2 * layer("LSTM") + FC + layer("Python"), "unsupported layers: LSTM (2), Python (1)"),
        (layer("SoftmaxWithLoss"), "give its deploy prototxt"),
        (FC[:-4], "line 2, column"),
        ("", "no layers"),
        ("a {" * 10_000, "too deep"),
        (layer("ReLU", bottoms="q"), "ReLU layer 'it': no input or earlier layer gives its bottom"),
        (2 * layer("ReLU"), "its top 'y' exists already"),
        (layer("Eltwise"), "it has 1 bottoms, and needs 2"),
        (layer("Softmax", "softmax_param { axis: 2 }"), "[1, 3] has no axis 2"),
        (layer("Tile", "tile_param { tiles: 2000000000 }"), "(ResourceExhausted)"),
        (layer("Convolution", "convolution_param { hole: 2 }"), "'hole' is a fork's field"),
        ("input: 'q' input_shape { dim: -4 }" + FC, "input 'q': a blob cannot have shape [-4]"),
    ],
    ids=range(12),
)
def test_bad_nets(tenon, text, message):
    assert message in refusal(tenon, write_net(tenon.folder, {"x": X}, text))


def test_a_size_that_weights_depend_on_cannot_be_freed(tenon):
    net = write_net(tenon.folder, {"x": X}, FC, WEIGHTS)
    assert "must be a fixed number, not width" in refusal(tenon, net, "--shape=x=1,width")


def test_an_unknown_field_is_ignored_aloud_only_among_a_layers_parameters(tenon):
    text = layer("ReLU", "quantization_param { bits: [8] } relu_param { negative_slop: 1 }")
    warnings = tenon("print", write_net(tenon.folder, {"x": X}, text)).stderr
    assert "line 2: the unknown field 'negative_slop' is ignored" in warnings
    assert "quantization_param" not in warnings


def test_scrambled_weights_never_crash(tenon):
    net, rng = write_net(tenon.folder, {"x": X}, FC), random.Random(0)
    for _ in range(20):
        contents = bytearray(caffemodel(WEIGHTS))
        contents[rng.randrange(len(contents))] = rng.randrange(256)
        net.with_suffix(".caffemodel").write_bytes(contents)
        result = subprocess.run([tenon.binary, "print", net], capture_output=True, text=True)
        assert result.returncode in (0, 1)
        assert "(Fatal)" not in result.stderr


def test_the_apollo_example(tmp_path):
    built = Path(__file__).resolve().parents[2] / "bazel-bin/examples"
    program = Path(os.environ.get("TENON_EXAMPLES", built)) / "apollo/traffic_light"
    text = layer("InnerProduct", "inner_product_param { num_output: 2 }", "data_org", "prob")
    weights = {"it": [np.repeat([[0], [1 / 9216]], 9216, 1), [0.5, 0]]}
    net = write_net(tmp_path, {"data_org": (1, 96, 32, 3)}, text, weights)
    output = subprocess.check_output([program, net, net.with_suffix(".caffemodel")], text=True)
    assert output == "light 0: class 0, 0.500\nlight 1: class 1, 1.000\n"


@pytest.mark.parametrize(
    ("name", "flags"), [("net.prototxt.txt", []), ("net.txt", ["--weights=net.model"])]
)
def test_a_net_saved_as_text(tenon, name, flags):
    net = write_net(tenon.folder, {"x": X}, FC, WEIGHTS).rename(tenon.folder / name)
    (tenon.folder / "net.model").write_bytes(caffemodel(WEIGHTS))
    assert_same(run(tenon, net, *flags), Y)


@pytest.mark.parametrize("flags", [[], ["--weights=net.caffemodel"]])
def test_a_folder_is_not_a_net(tenon, flags):
    write_net(tenon.folder, {"x": X}, FC, WEIGHTS)
    assert "For Caffe or ONNX, name the file itself" in refusal(tenon, "./", *flags)


def test_fed_sizes_reach_each_command_that_checks(tenon):
    net = write_net(tenon.folder, {"x": X}, FC, WEIGHTS)
    for batch in (2, 3):
        np.savez(tenon.folder / f"{batch}.npz", x=X.repeat(batch, 0))
    both = ["--data=2.npz", "--data=3.npz"]
    assert "on 3.npz" in tenon("run", net, "--verify", *both).stdout
    assert tenon("compare", net, net, *both).stdout.count("The outputs agree") == 2
    assert "unchanged" in tenon("bisect", net, both[0]).stdout


def test_a_net_is_compared_with_its_onnx_form_by_its_weights(tenon):
    net = write_net(tenon.folder, {"x": X}, FC)
    assert "no file for its weights" in tenon("compare", net, net, status=1).stderr
    (tenon.folder / "w.bin").write_bytes(caffemodel(WEIGHTS))
    tenon("opt", net, "--weights=w.bin", "--no-passes", "-o", "net.onnx")
    for models in ([net, "net.onnx"], ["net.onnx", net]):
        assert "The outputs agree" in tenon("compare", *models, "--weights=w.bin").stdout
