# Products, convolutions and attention at known sizes, for generated kernels and vendor libraries.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "problems",
    deps = [
        "//eval",
        "//ops/fused",
        "//ops/nn",
        "//ops/transformer",
        "//runtime",
    ],
)
