"""Saves Paddle programs, with inputs and with the outputs that Paddle computes."""

import numpy as np
import paddle
from paddle import static

from tests.python.paddle_legacy import is_pir, restore_legacy_functions


def record(folder, inputs, prefix, **files):
    """Saves `inputs`, and what the saved program makes of them."""
    executor = static.Executor()
    program, _, fetches = static.load_inference_model(prefix, executor, **files)
    outputs = map(np.array, executor.run(program, inputs, fetches, return_numpy=False))
    folder.mkdir(exist_ok=True)
    np.savez(folder / "inputs.npz", **inputs)
    names = [f"fetch_name_{i}" if is_pir() else fetch.name for i, fetch in enumerate(fetches)]
    np.savez(folder / "expected.npz", **dict(zip(names, outputs, strict=True)))


def save_all(root, cases, networks, legacy):
    paddle.seed(0)
    if legacy:
        restore_legacy_functions()
    for name, (build, x) in networks.items():
        network = build()
        network.eval()
        spec = static.InputSpec(x.declared, x.value.dtype, "x")
        paddle.jit.save(network, str(root / name / "model"), [spec])
    paddle.enable_static()
    for name, (_, x) in networks.items():
        record(root / name, {"x": x.value}, str(root / name / "model"))
    for name, (build, inputs) in cases.items():
        main, startup, prefix = static.Program(), static.Program(), str(root / name / "model")
        with static.program_guard(main, startup):
            feeds = [static.data(key, x.declared, x.value.dtype) for key, x in inputs.items()]
            outputs = paddle.utils.flatten(list(build(*feeds)))
        executor = static.Executor()
        executor.run(startup)
        static.save_inference_model(
            prefix, feeds, outputs, executor, program=main, clip_extra=False
        )
        record(root / name, {key: x.value for key, x in inputs.items()}, prefix)
