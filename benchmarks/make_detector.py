"""Exports torchvision's Mask R-CNN with seeded weights, in the form of a model of the zoo.

The score threshold is low, so that every stage has its full count of boxes to work on.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torchvision.models.detection import maskrcnn_resnet50_fpn

from benchmarks import make_zoo

HEIGHT, WIDTH = 320, 416
OUTPUTS = ["boxes", "labels", "scores", "masks"]


class Detector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = maskrcnn_resnet50_fpn(
            weights=None,
            weights_backbone=None,
            min_size=HEIGHT,
            max_size=WIDTH,
            box_score_thresh=0.02,
        )

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        found = self.model([image])[0]
        return tuple(found[name] for name in OUTPUTS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="output directory")
    folder = parser.parse_args().out

    torch.set_num_threads(1)
    torch.manual_seed(0)
    detector, image = Detector().eval(), torch.rand(3, HEIGHT, WIDTH)
    make_zoo.randomise(detector)
    normalized = detector.model.transform.normalize(image)[None]
    make_zoo.calibrate_batch_norms(make_zoo.Case(detector.model.backbone, {"x": normalized}, []))

    folder.mkdir(parents=True, exist_ok=True)
    with torch.no_grad():
        make_zoo.export(make_zoo.Case(detector, {"image": image}, OUTPUTS), folder / "model.onnx")
    inputs = {"image": image.numpy()}
    expected = make_zoo.run_unoptimised(folder / "model.onnx", inputs)
    np.savez(folder / "inputs.npz", allow_pickle=False, **inputs)
    np.savez(folder / "expected.npz", allow_pickle=False, **expected)


if __name__ == "__main__":
    main()
