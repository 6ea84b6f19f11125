# Passes that find one operator where an exporter spelt it out.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "recognition",
    hdrs = ["passes.h"],
    implementation_deps = [
        "//ops/math",
        "//ops/tensor",
    ],
    deps = ["//pass_manager"],
)
