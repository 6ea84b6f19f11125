# Fusions of recurrent layers.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "recurrent",
    hdrs = ["passes.h"],
    implementation_deps = [
        "//ops/control",
        "//ops/tensor",
    ],
    deps = ["//pass_manager"],
)
