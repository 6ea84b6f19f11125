# NVIDIA's GPUs, through libraries that are loaded at run time.
load("//tools/bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "cuda",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = [
            "cublas_header.h",
            "cuda_device.h",
        ],
    ),
    hdrs = ["cuda_device.h"],
    implementation_deps = [
        ":vendor_headers",
        "//backends/gpu/codegen",
        "//backends/gpu/problems",
        "//backends/gpu/tiled",
    ],
    visibility = ["//tools/bazel:above_backends"],
    deps = ["//backends/gpu/device"],
)

cc_library(
    name = "vendor_headers",
    hdrs = ["cublas_header.h"],
    visibility = ["//tools/bazel:above_backends"],
    deps = ["@device_headers"],
)
