# Passes that change element types.
load("//bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "precision",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = ["precision_passes.h"],
    ),
    hdrs = ["precision_passes.h"],
    implementation_deps = [
        "//ops/fused",
        "//ops/nn",
        "//ops/tensor",
    ],
    visibility = ["//bazel:above_passes"],
    deps = ["//pass_manager"],
)
