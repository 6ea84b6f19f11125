# Generators for products, convolutions, attention, pools and recurrent layers.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "tiled",
    deps = [
        "//backends/gpu/codegen",
        "//backends/gpu/problems",
        "//ops/contrib",
    ],
)
