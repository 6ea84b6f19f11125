# Changes to a model's interface.
load("//tools/bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "surgery",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = ["surgery.h"],
    ),
    hdrs = ["surgery.h"],
    implementation_deps = [
        "//formats/npz",
        "//formats/onnx",
        "//ops/control",
        "//ops/math",
        "//ops/tensor",
        "//rewrite",
        "//verify",
    ],
    visibility = ["//tools/bazel:above_passes"],
    deps = [
        "//pass_builder",
        "//pass_manager",
    ],
)
