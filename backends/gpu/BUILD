# The targets "cuda" and "opencl": one backend for any device, with its passes and its list.
load("//tools/bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "gpu",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    implementation_deps = [
        "//analysis:job",
        "//backends/gpu/codegen",
        "//backends/gpu/cuda",
        "//backends/gpu/fusion",
        "//backends/gpu/opencl",
        "//backends/gpu/tiled",
    ],
    visibility = ["//tools/bazel:above_backends"],
    deps = [
        "//backends/gpu/device",
        "//pass_manager",
    ],
)
