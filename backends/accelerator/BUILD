# One backend for every profile: judging, partitioning and the simulated device.
load("//bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "rounding",
    srcs = ["rounding.cc"],
    hdrs = ["rounding.h"],
    hot = True,
    deps = ["//ir"],
)

tenon_library(
    name = "accelerator",
    srcs = glob(
        ["*.cc"],
        exclude = ["rounding.cc"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = ["rounding.h"],
    ),
    visibility = ["//bazel:above_backends"],
    deps = [
        ":rounding",
        "//facts",
        "//formats/npz",
        "//formats/onnx",
        "//formats/profile",
        "//ops/math",
        "//ops/nn",
        "//pass_builder",
        "//pass_manager",
        "//runtime",
    ],
)
