"""Joins a Ray cluster, or starts a private Ray that talks to nothing beyond this machine."""

import os
from unittest import mock

import ray


def start_ray(address: str | None, cpus: int) -> None:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address:
        ray.init(address)
        return
    # Without clusters, Ray takes the loopback address and looks for no route to the internet.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    with (
        mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # Even with usage reports and the dashboard off, this server asks three clouds' metadata
        # services where it runs. No option stops that, and Data and Serve work without the server.
        mock.patch("ray._private.services.start_api_server", return_value=(None, None)),
    ):
        # On a machine with TPUs, Ray would ask a metadata service for their type.
        ray.init("local", num_cpus=cpus, resources={"TPU": 0}, include_dashboard=False)
