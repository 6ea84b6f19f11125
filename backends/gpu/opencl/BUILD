# OpenCL devices, through libraries that are loaded at run time.
load("//tools/bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "opencl",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    implementation_deps = [
        "//backends/gpu/codegen",
        "//backends/gpu/problems",
    ],
    visibility = ["//tools/bazel:above_backends"],
    deps = [
        "//backends/gpu/device",
        "@device_headers",
    ],
)
