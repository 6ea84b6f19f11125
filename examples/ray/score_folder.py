"""Scores a folder of .npz files with Ray Data, and writes a Parquet row for each sample.

python examples/ray/score_folder.py model.onnx inputs scores --workers 2

A file has an array for each of the model's inputs, whose first axis lists the file's samples.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import ray
import tenon
from start_ray import start_ray


class Scorer:
    """One for each worker. The predictor arrives pickled, so the model's file need not be there."""

    def __init__(self, predictor: tenon.Predictor) -> None:
        self.predictor = predictor

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        files = [dict(np.load(path)) for path in batch["file"]]
        counts = [len(next(iter(arrays.values()))) for arrays in files]
        feeds = {name: np.concatenate([arrays[name] for arrays in files]) for name in files[0]}
        return {
            "file": np.repeat(batch["file"], counts),
            "sample": np.concatenate([np.arange(count) for count in counts]),
            **self.predictor.run(feeds),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("inputs", type=Path, help="a folder of .npz files")
    parser.add_argument("output", type=Path, help="a new folder for Parquet files")
    parser.add_argument("--pipeline", help="a pipeline file")
    parser.add_argument("--workers", type=int, default=2, help="each takes one core")
    parser.add_argument("--batch-size", type=int, default=16, help="in files")
    parser.add_argument("--address", help="of a Ray cluster; by default a local Ray is started")
    arguments = parser.parse_args()

    files = [{"file": str(path)} for path in sorted(arguments.inputs.absolute().glob("*.npz"))]
    if not files:
        parser.error(f"{arguments.inputs} has no .npz file")
    if arguments.output.exists():
        parser.error(f"{arguments.output} is there already")
    predictor = tenon.create_predictor(arguments.model, pipeline=arguments.pipeline, threads=1)

    # One more core is for the tasks that write.
    start_ray(arguments.address, cpus=arguments.workers + 1)
    batches = -(-len(files) // arguments.batch_size)
    # Ray Data restarts a worker that dies, and runs that worker's unfinished batches again.
    ray.data.from_items(files, override_num_blocks=batches).map_batches(
        Scorer,
        fn_constructor_args=(predictor,),
        batch_size=None,
        compute=ray.data.ActorPoolStrategy(size=arguments.workers),
        num_cpus=1,
    ).write_parquet(str(arguments.output.absolute()))
    print(f"Scored {len(files)} files into {arguments.output}")


if __name__ == "__main__":
    main()
