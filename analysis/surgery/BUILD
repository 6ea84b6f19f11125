# Changes to a model's interface.
load("//bazel:defs.bzl", "tenon_library")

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
        "//analysis/checks",
        "//formats/npz",
        "//formats/onnx",
        "//ops/control",
        "//ops/math",
        "//ops/tensor",
        "//rewrite",
    ],
    visibility = ["//bazel:above_analysis"],
    deps = [
        "//pass_builder",
        "//pass_manager",
    ],
)
