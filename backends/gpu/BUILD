# The GPU backend, for any device, and its passes.
load("//bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "gpu",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    implementation_deps = [
        "//backends/gpu/codegen",
        "//backends/gpu/tiled",
    ],
    visibility = ["//bazel:above_backends"],
    deps = [
        "//backends/gpu/device",
        "//pass_manager",
    ],
)
