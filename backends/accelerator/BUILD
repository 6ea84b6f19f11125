# One backend for every profile: judging, partitioning and the simulated device.
load("//bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "accelerator",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//bazel:above_backends"],
    deps = [
        "//formats/profile",
        "//pass_builder",
        "//pass_manager",
        "//runtime",
    ],
)
