# NVIDIA's GPUs, through libraries that are loaded at run time.
load("//bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "cuda",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//bazel:above_backends"],
    deps = [
        "//backends/gpu/device",
        "@device_headers",
    ],
)
