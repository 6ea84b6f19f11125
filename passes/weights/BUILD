# Passes that move arithmetic into weights.
load("//tools/bazel:defs.bzl", "tenon_folder", "tenon_library")

tenon_library(
    name = "scaling",
    srcs = ["scaling.cc"],
    hdrs = ["scaling.h"],
    flavour = "hot",
    deps = ["//ir"],
)

tenon_folder(
    name = "weights",
    hdrs = [
        "affine.h",
        "passes.h",
    ],
    exclude = ["scaling.*"],
    implementation_deps = [
        ":scaling",
        "//ops/nn",
        "//ops/tensor",
    ],
    deps = ["//pass_manager"],
)
