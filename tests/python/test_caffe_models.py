"""Published Caffe models."""

import re

import numpy as np
import onnx
import pytest

from tests.python.caffe_files import assert_same, caffemodel, seeded_weights, shape_flags

TRAINED = [
    "apollo_tl_recognition",
    "cifar10_full_v1",
    "mtcnn_det1",
    "mtcnn_det2",
    "ultraface_rfb320",
    "wechat_detect",
    "wechat_sr",
    "yufacedetectnet_v1",
]


@pytest.fixture
def models(shared):
    return shared / "models/caffe"


@pytest.mark.parametrize("name", TRAINED)
def test_a_trained_model_gives_its_outputs(tenon, ort, models, name):
    net = models / name / "deploy.prototxt"
    inputs, expected = (dict(np.load(net.parent / f"{s}.npz")) for s in ("inputs", "expected"))
    flags = ["--outputs", ",".join(expected)]
    flags += shape_flags({key: value.shape for key, value in inputs.items()})
    assert_same(tenon.run(net, inputs, *flags), expected)
    assert tenon("opt", net, "-o", "net.onnx", *flags).stderr == ""
    model = onnx.load(tenon.folder / "net.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert [(opset.domain, opset.version) for opset in model.opset_import] == [("", 17)]
    assert_same(ort(model, inputs), expected)


CNNSEG = {"category_score": 1, "instance_pt": 2, "confidence_score": 1, "class_score": 5}
CNNSEG |= {"heading_pt": 2, "height_pt": 1}
OUTPUTS = {
    "resnet50": {"prob": [1, 1000]},
    "googlenet": {"prob": [10, 1000]},
    "mobilenet_v2": {"prob": [1, 1000, 1, 1]},
    "apollo_cnnseg64": {name: [1, channels, 672, 672] for name, channels in CNNSEG.items()},
    "apollo_darkscnn": {"softmax": [1, 13, 480, 640], "fc_out": [1, 2]},
    "apollo_yolo3d": {
        "loc_pred": [1, 50, 90, 64],
        "cls_pred": [1, 50, 90, 128],
        "vis_pred": [1, 50, 1440, 4],
        "area_id_pred": [1, 50, 90, 16, 4],
    },
    "apollo_tl_detection": {"bboxes": [5, 9, 1, 1]},
}


@pytest.mark.parametrize("name", OUTPUTS)
def test_a_graph_without_weights_has_its_output_shapes(tenon, models, name):
    printed = tenon("print", models / name / "deploy.prototxt")
    assert printed.stderr == ""
    shapes = dict(re.findall(r"(\S+): float32(\[.*?\])", printed.stdout))
    outputs = {key: shapes[key] for key in re.findall(r"^ *output (\S+)", printed.stdout, re.M)}
    assert len(outputs) == (14 if name == "apollo_yolo3d" else len(OUTPUTS[name]))
    assert {key: outputs[key] for key in OUTPUTS[name]} == {
        key: str(shape) for key, shape in OUTPUTS[name].items()
    }


# The darkSCNN cuts its map at fixed rows, so it has only the one size.
APOLLO = [
    ("apollo_cnnseg64", {"data": (1, 6, 32, 32)}),
    ("apollo_yolo3d", {"data": (1, 32, 64, 3)}),
    ("apollo_tl_detection", {"img": (1, 64, 64, 3)}),
    pytest.param("apollo_darkscnn", {"data": (1, 3, 480, 640)}, marks=pytest.mark.large),
]


@pytest.mark.parametrize("target", ["cpu", pytest.param("opencl", marks=pytest.mark.large)])
@pytest.mark.parametrize(("name", "shapes"), APOLLO)
def test_an_apollo_network_agrees_with_the_reference(tenon, models, name, shapes, target):
    net, flags = models / name / "deploy.prototxt", shape_flags(shapes)
    (tenon.folder / "seeded").write_bytes(caffemodel(seeded_weights(tenon, net, flags)))
    rng = np.random.default_rng(0)
    inputs = {key: rng.standard_normal(shape, np.float32) for key, shape in shapes.items()}
    if name == "apollo_tl_detection":
        inputs["im_info"] = np.float32([64, 64, 1, 1, 0, 0]).reshape(1, 6, 1, 1)
    flags += ["--weights=seeded"]
    expected = tenon.run(net, inputs, "--target=reference", *flags)
    assert all(np.isfinite(value).all() and value.std() > 0 for value in expected.values())
    assert_same(tenon.run(net, inputs, f"--target={target}", *flags), expected, 1e-3)
