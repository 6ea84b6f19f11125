# Passes that change element types.
load("//tools/bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "magnitudes",
    srcs = ["magnitudes.cc"],
    hdrs = ["magnitudes.h"],
    flavour = "hot",
    deps = ["//facts"],
)

tenon_library(
    name = "precision",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = [
            "magnitudes.*",
            "passes.h",
        ],
    ),
    hdrs = ["passes.h"],
    implementation_deps = [
        ":magnitudes",
        "//facts",
        "//formats/npz",
    ],
    visibility = ["//tools/bazel:above_passes"],
    deps = ["//pass_manager"],
)
