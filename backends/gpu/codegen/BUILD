# Writes kernels: the writer, and the generator for all but the tiled operators.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "codegen",
    deps = [
        "//backends/gpu/device",
        "//ops/fused",
        "//ops/math",
        "//ops/nn",
        "//ops/tensor",
        "//ops/transformer",
        "//runtime",
    ],
)
