"""Makes a float32 model with real weights, and real inputs: some to calibrate on, some to test on.

    python -m benchmarks.make_pretrained OUT_FOLDER NAME

The weights come from Hugging Face, the photographs from scikit-image's package, and the text from
Python's own help.
"""

import io
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image

from benchmarks.runtimes import Arrays
from benchmarks.zoo import zoo_model

# No photograph and no sentence is on both sides.
Data = tuple[list[Arrays], list[Arrays]]

PHOTOGRAPHS = (
    ("astronaut.png", "coffee.png", "rocket.jpg", "grass.png", "ihc.png", "coins.png"),
    ("chelsea.png", "motorcycle_left.png", "camera.png", "brick.png"),
)
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


def crops(picture: Image.Image, size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    while True:
        side = rng.uniform(0.5, 1) * min(picture.size)
        left, top = (rng.uniform(0, length - side) for length in picture.size)
        crop = picture.resize((size, size), box=(left, top, left + side, top + side))
        pixels = (np.asarray(crop) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
        yield pixels.transpose(2, 0, 1)[None].astype(np.float32)


def photographs(size: int, crops_of_each: int) -> Data:
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        fetch = ["-m", "pip", "download", "-q", "--no-deps", "-d", folder, "scikit-image==0.26.0"]
        subprocess.run([sys.executable, *fetch], check=True)
        with zipfile.ZipFile(next(Path(folder).iterdir())) as wheel:
            files = [[wheel.read(f"skimage/data/{name}") for name in side] for side in PHOTOGRAPHS]
    first, second = (
        [
            {"image": crop}
            for file in side
            for crop in islice(
                crops(Image.open(io.BytesIO(file)).convert("RGB"), size, rng), crops_of_each
            )
        ]
        for side in files
    )
    return first, second


def paragraphs(count: int) -> list[str]:
    blocks = (" ".join(block.split()) for text in topics.values() for block in text.split("\n\n"))
    prose = sorted({block for block in blocks if re.fullmatch(r"[A-Z][\w ,.()-]{150,400}", block)})
    return [prose[index] for index in np.random.default_rng(0).permutation(len(prose))[:count]]


def export(module: Any, data: Data, path: Path, outputs: list[str]) -> Data:
    import torch

    image = torch.from_numpy(data[0][0]["image"])
    names = {"input_names": ["image"], "output_names": outputs}
    torch.onnx.export(module.eval(), (image,), str(path), opset_version=17, dynamo=False, **names)
    return data


def resnet18(path: Path) -> Data:
    import torchvision
    from safetensors.torch import load_file

    net = torchvision.models.resnet18()
    net.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    return export(net, photographs(224, 4), path, ["logits"])


def detr(path: Path) -> Data:
    import torch
    import transformers

    class Detector(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            # With transformers' own ResNet, in place of timm's.
            self.net = transformers.DetrForObjectDetection(
                transformers.DetrConfig(
                    use_timm_backbone=False,
                    use_pretrained_backbone=False,
                    backbone=None,
                    backbone_config=transformers.ResNetConfig(out_features=["stage4"]),
                    num_labels=91,
                )
            )

        def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
            result = self.net(image)
            return result.logits, result.pred_boxes

    def renamed(key: str) -> str:
        for pattern, new in (
            (r"model\.conv1", "model.embedder.embedder.convolution"),
            (r"model\.bn1", "model.embedder.embedder.normalization"),
            (r"\.layer(\d)\.", lambda m: f".encoder.stages.{int(m[1]) - 1}.layers."),
            (r"\.conv(\d)\.", lambda m: f".layer.{int(m[1]) - 1}.convolution."),
            (r"\.bn(\d)\.", lambda m: f".layer.{int(m[1]) - 1}.normalization."),
            (r"downsample\.0", "shortcut.convolution"),
            (r"downsample\.1", "shortcut.normalization"),
        ):
            key = re.sub(pattern, new, key)
        return key

    from safetensors.torch import load_file

    detector = Detector()
    weights = load_file(hf_hub_download("facebook/detr-resnet-50", "model.safetensors"))
    detector.net.load_state_dict({renamed(key): value for key, value in weights.items()})
    return export(detector, photographs(320, 1), path, ["logits", "boxes"])


def minilm(path: Path) -> Data:
    from tokenizers import Tokenizer

    shutil.copyfile(zoo_model("minilm") / "model.onnx", path)
    file = hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "tokenizer.json")
    tokenizer = Tokenizer.from_file(file)
    tokenizer.no_padding()
    samples = []
    for text in paragraphs(48):
        ids = np.array([tokenizer.encode(text).ids])
        samples.append(
            {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        )
    return samples[:32], samples[32:]


def smollm2(path: Path) -> Data:
    import onnx
    from tokenizers import Tokenizer

    # torch first: conda's build needs a newer libstdc++ than the one that PyPI's wheels load.
    builder = "onnxruntime_genai.models.builder"
    start = f"import torch, runpy; runpy.run_module('{builder}', run_name='__main__')"
    options = ["-m", SMOLLM, "-p", "fp32", "-e", "cpu", "--extra_options", "hf_token=false"]
    weights = Path(hf_hub_download(SMOLLM, "model.safetensors")).parents[3]
    folders = ["-o", str(path.parent), "-c", str(weights)]
    subprocess.run([sys.executable, "-c", start, *folders, *options], check=True)
    names = [value.name for value in onnx.load(path, load_external_data=False).graph.input]
    tokenizer = Tokenizer.from_file(hf_hub_download(SMOLLM, "tokenizer.json"))
    samples = []
    for text in paragraphs(12):
        ids = np.array([tokenizer.encode(text).ids])
        fed = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "position_ids": np.arange(ids.size)[None],
        }
        samples.append({name: fed.get(name, np.zeros((1, 3, 0, 64), np.float32)) for name in names})
    return samples[:8], samples[8:]


MODELS: dict[str, Callable[[Path], Data]] = {
    make.__name__: make for make in (resnet18, detr, minilm, smollm2)
}


def main(folder: Path, name: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    data = MODELS[name](folder / "model.onnx")
    for side, samples in zip(("calibration", "test"), data, strict=True):
        (folder / side).mkdir(exist_ok=True)
        for index, sample in enumerate(samples):
            np.savez(folder / side / f"{index:03}.npz", allow_pickle=False, **sample)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
