# Stand-ins for NVIDIA's libraries, on which `--target cuda` runs without a device. See mock.h.
load(":mock.bzl", "mock_library")

package(default_visibility = ["//tests:__subpackages__"])

mock_library(
    name = "libcuda.so.1",
    srcs = [
        "device.cc",
        "device.h",
        "driver.cc",
        "grid.cc",
        "grid.h",
        "refused_calls.cc",
    ],
)

[
    mock_library(
        name = name,
        srcs = [
            source,
            ":libcuda.so.1",
        ],
    )
    for name, source in [
        ("libcublasLt.so.12", "cublas.cc"),
        ("libcudnn.so.9", "cudnn.cc"),
        ("libcudnn_proxy.so", "cudnn_proxy.cc"),
        ("libnvrtc.so.12", "nvrtc.cc"),
    ]
]
