"""PyTorch's side of gpu_check.py. Its last line of output is JSON.

python -m benchmarks.gpu_peer export|eager|compile MODEL FOLDER DEVICE RUNS
"""

import importlib
import inspect
import json
import statistics
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

WARM_UP_RUNS = 5
# What builds each model, where that is not torchvision.
PACKAGES = {"bert-base": "transformers", "gpt2": "transformers", "crnn": "torch"}

# All that is used of each package where it has no real work to do. PyTorch's exporter asks onnx
# only whether the graph calls custom functions.
STAND_INS = {
    "onnx": SimpleNamespace(
        load_model_from_string=lambda _: SimpleNamespace(graph=SimpleNamespace(node=[]))
    ),
    "onnxruntime": SimpleNamespace(),
    "torchvision": SimpleNamespace(),
    "transformers": SimpleNamespace(Conv1D=()),
}


@contextmanager
def standing_in(*names: str) -> Iterator[list[str]]:
    """Puts a stand-in for each of these packages that cannot be imported, and lists those."""
    missing = []
    for name in names:
        try:
            importlib.import_module(name)
        except Exception:  # One that does not suit this PyTorch raises all kinds.
            missing.append(name)
    stand_ins: dict[str, Any] = {name: STAND_INS[name] for name in missing}
    sys.modules.update(stand_ins)
    try:
        yield missing
    finally:
        for name in missing:
            del sys.modules[name]


with standing_in(*STAND_INS) as MISSING:
    from benchmarks import gpu_plain_models, make_zoo


def as_tuple(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else (result,)


def write_data(case: make_zoo.Case, inputs: dict[str, Any], folder: Path) -> None:
    """The expected outputs are PyTorch's, in float32 on the CPU."""
    folder.mkdir(parents=True, exist_ok=True)
    outputs = as_tuple(case.module(*inputs.values()))
    np.savez(folder / "inputs.npz", **{name: value.numpy() for name, value in inputs.items()})
    np.savez(
        folder / "expected.npz", **{name: outputs[i].numpy() for i, name in enumerate(case.outputs)}
    )


def with_additive_mask(_: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    hidden = 1.0 - kwargs["attention_mask"][:, None, None, :].float()
    return args, kwargs | {"attention_mask": hidden * torch.finfo(torch.float32).min}


def export_case(name: str, make: Callable[[], make_zoo.Case], folder: Path) -> None:
    torch.manual_seed(zlib.crc32(name.encode()))
    case = make()
    case.module.eval()
    make_zoo.randomise(case.module)
    make_zoo.calibrate_batch_norms(case)
    write_data(case, case.inputs, folder)
    write_data(case, {key: value[:1] for key, value in case.inputs.items()}, folder / "one")
    torch.save(case.module, folder / "module.pt")
    if isinstance(case.module, make_zoo.TextModel) and not version("transformers").startswith("4."):
        # Not every release of transformers 5 can trace the making of its own mask.
        case.module.net.register_forward_pre_hook(with_additive_mask, with_kwargs=True)
    has_dynamo = "dynamo" in inspect.signature(torch.onnx.export).parameters
    torch.backends.mha.set_fastpath_enabled(False)
    with standing_in("onnx"):
        torch.onnx.export(
            case.module,
            tuple(case.inputs.values()),
            str(folder / "model.onnx"),
            input_names=list(case.inputs),
            output_names=case.outputs,
            opset_version=case.opset,
            dynamic_axes=case.dynamic_axes,
            do_constant_folding=False,
            **({"dynamo": False} if has_dynamo else {}),
        )


def export(name: str, folder: Path) -> dict[str, str]:
    """Only a model whose package is missing is replaced. Any other failure is the check's."""
    package = PACKAGES.get(name, "torchvision")
    if package not in MISSING:
        export_case(name, make_zoo.MODELS[name], folder)
        return {"note": ""}
    reason = f"this Python cannot import {package}"
    if name not in gpu_plain_models.MODELS:
        raise RuntimeError(reason)
    export_case(name, gpu_plain_models.MODELS[name], folder)
    return {"note": f"the same architecture in plain PyTorch, since {reason}"}


def median_ms(run: Callable[[], object], runs: int) -> float:
    times = []
    for _ in range(WARM_UP_RUNS + runs):
        start = time.perf_counter()
        run()
        times.append((time.perf_counter() - start) * 1e3)
    return statistics.median(times[WARM_UP_RUNS:])


def with_half_mask(_: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    mask = kwargs["attention_mask"].clamp(min=torch.finfo(torch.half).min).half()
    return args, kwargs | {"attention_mask": mask}


def measure(folder: Path, device: str, compiles: bool, runs: int) -> dict[str, Any]:
    """`median_ms` is from the host's inputs to its outputs, as tenon's is."""
    torch.backends.cudnn.benchmark = True
    module = torch.load(folder / "module.pt", weights_only=False).to(device).half()
    if isinstance(module, make_zoo.CausalTextModel):
        # It makes its mask on the default device, and in float32.
        torch.set_default_device(device)
        module.net.register_forward_pre_hook(with_half_mask, with_kwargs=True)
    module = module.to(memory_format=torch.channels_last)
    if compiles:
        module = torch.compile(module, mode="reduce-overhead")
    inputs = [torch.from_numpy(value) for value in np.load(folder / "one/inputs.npz").values()]

    def upload() -> list[Any]:
        moved = [x.to(device) for x in inputs]
        return [
            x.to(torch.half, memory_format=torch.channels_last) if x.is_floating_point() else x
            for x in moved
        ]

    on_device = upload()

    def resident() -> None:
        module(*on_device)
        if device == "cuda":
            torch.cuda.synchronize()

    return {
        "median_ms": median_ms(lambda: [y.cpu() for y in as_tuple(module(*upload()))], runs),
        "resident_ms": median_ms(resident, runs),
        "torch": torch.__version__,
        "device": torch.cuda.get_device_name() if device == "cuda" else device,
    }


def main() -> None:
    action, name, folder, device, runs = sys.argv[1:]
    with torch.no_grad():
        if action == "export":
            print(json.dumps(export(name, Path(folder))))
        else:
            print(json.dumps(measure(Path(folder), device, action == "compile", int(runs))))


if __name__ == "__main__":
    main()
