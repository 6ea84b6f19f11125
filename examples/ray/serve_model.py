"""Serves a model over HTTP with Ray Serve, and runs requests that arrive together as one batch.

python examples/ray/serve_model.py model.onnx --workers 2

A request is a JSON object with an array for each of the model's inputs, whose first axis lists the
request's samples. The reply has the outputs in the same form.
"""

import argparse
import signal
from collections import defaultdict
from typing import Any

import numpy as np
import tenon
from ray import serve
from ray.exceptions import RayActorError
from starlette.requests import Request
from starlette.responses import JSONResponse
from start_ray import start_ray

Arrays = dict[str, Any]
# A request's outputs and the number of requests in its batch, or what was wrong with it.
Result = tuple[Arrays, int] | tenon.Error

MAX_BATCH = 16
ATTEMPTS = 5


class Worker:
    """The predictor arrives pickled, so the model's file need not be there."""

    def __init__(self, predictor: tenon.Predictor) -> None:
        self.predictor = predictor

    @serve.batch(max_batch_size=MAX_BATCH, batch_wait_timeout_s=0.01)
    async def __call__(self, requests: list[Arrays]) -> list[Result]:
        alike = defaultdict(list)
        for index, feeds in enumerate(requests):
            alike[tuple((name, array.shape[1:]) for name, array in feeds.items())].append(index)
        results: dict[int, Result] = {}
        for indices in alike.values():
            results |= zip(indices, self.run([requests[i] for i in indices]), strict=True)
        return [results[index] for index in range(len(requests))]

    def run(self, requests: list[Arrays]) -> list[Result]:
        feeds = {name: np.concatenate([r[name] for r in requests]) for name in requests[0]}
        try:
            outputs = self.predictor.run(feeds)
        except tenon.Error as error:
            # One bad request must not fail the others.
            return [error] if len(requests) == 1 else [self.run([r])[0] for r in requests]
        ends = np.cumsum([len(next(iter(request.values()))) for request in requests])
        return [
            ({name: array[start:end] for name, array in outputs.items()}, len(requests))
            for start, end in zip([0, *ends[:-1]], ends, strict=True)
        ]


class Gateway:
    """Checks a request, and hands it to another worker if the first one dies."""

    def __init__(self, workers: Any, ports: list[tenon.Port]) -> None:
        self.workers = workers
        self.dtypes = {port.name: port.dtype for port in ports}

    async def __call__(self, request: Request) -> JSONResponse:
        try:
            body = await request.json()
            feeds = {name: np.array(body[name], self.dtypes[name]) for name in sorted(body)}
            if len({len(array) for array in feeds.values()}) != 1:
                raise ValueError("the inputs must have the same number of samples")
        except (LookupError, OverflowError, TypeError, ValueError) as error:
            return JSONResponse({"error": f"expected arrays for {self.dtypes}: {error!r}"}, 400)
        for _ in range(ATTEMPTS):
            try:
                result = await self.workers.remote(feeds)
            except RayActorError:
                continue
            if isinstance(result, tenon.Error):
                return JSONResponse({"error": str(result)}, 400)
            outputs, batch = result
            reply = {name: array.tolist() for name, array in outputs.items()}
            return JSONResponse(reply, headers={"X-Batch-Size": str(batch)})
        return JSONResponse({"error": f"{ATTEMPTS} workers died on this request"}, 503)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--pipeline", help="a pipeline file")
    parser.add_argument("--workers", type=int, default=2, help="each takes one core")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--address", help="of a Ray cluster; by default a local Ray is started")
    arguments = parser.parse_args()

    predictor = tenon.create_predictor(arguments.model, pipeline=arguments.pipeline, threads=1)
    start_ray(arguments.address, cpus=arguments.workers)
    serve.start(http_options={"port": arguments.port})
    # A worker takes in the next batch while it runs one.
    in_flight = 2 * MAX_BATCH
    workers = serve.deployment(
        Worker, num_replicas=arguments.workers, max_ongoing_requests=in_flight
    )
    gateway = serve.deployment(
        Gateway,
        max_ongoing_requests=in_flight * arguments.workers,
        ray_actor_options={"num_cpus": 0},
    )
    serve.run(gateway.bind(workers.bind(predictor), predictor.input_ports))
    print(f"Serving on http://127.0.0.1:{arguments.port}", flush=True)
    try:
        signal.pause()
    except KeyboardInterrupt:
        serve.shutdown()


if __name__ == "__main__":
    main()
