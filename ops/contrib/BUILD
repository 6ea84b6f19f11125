# Definitions of ONNX Runtime's own operators.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "contrib",
    deps = [
        "//ops",
        "//ops/math",
        "//ops/nn",
        "//ops/transformer",
    ],
)
