# NVIDIA's GPUs, through libraries that are loaded at run time.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "cuda",
    hdrs = [
        "cuda_device.h",
        "nvidia_libraries.h",
    ],
    exclude = ["cublas_header.h"],
    implementation_deps = [
        ":vendor_headers",
        "//backends/gpu/codegen",
        "//backends/gpu/problems",
        "//backends/gpu/tiled",
        "//passes/debug",
        "//runtime/engine",
    ],
    deps = ["//backends/gpu/device"],
)

cc_library(
    name = "vendor_headers",
    hdrs = ["cublas_header.h"],
    visibility = ["//tools/bazel:above_backends"],
    deps = ["@device_headers"],
)
