# One backend for every profile: judging, partitioning and the simulated device.
load("//bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "rounding",
    srcs = ["rounding.cc"],
    hdrs = ["rounding.h"],
    flavour = "hot",
    deps = ["//ir"],
)

# For the public headers.
tenon_library(
    name = "assumed_range",
    hdrs = ["assumed_range.h"],
    visibility = ["//bazel:above_backends"],
)

tenon_library(
    name = "accelerator",
    srcs = glob(
        ["*.cc"],
        exclude = ["rounding.cc"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = [
            "assumed_range.h",
            "rounding.h",
        ],
    ),
    visibility = ["//bazel:above_backends"],
    deps = [
        ":assumed_range",
        ":rounding",
        "//facts",
        "//formats/onnx",
        "//formats/profile",
        "//ops/math",
        "//ops/nn",
        "//pass_builder",
        "//pass_manager",
        "//runtime",
    ],
)
