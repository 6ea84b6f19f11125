# Reference kernels of the tensor operators.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "tensor",
    deps = [
        "//eval",
        "//ops/tensor",
    ],
)
