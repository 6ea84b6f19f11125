# Reference kernels of the control operators.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "control",
    deps = [
        "//eval",
        "//eval/tensor",
        "//ops/control",
    ],
)
