# Passes that change element types.
load("//tools/bazel:defs.bzl", "tenon_folder", "tenon_library")

tenon_library(
    name = "magnitudes",
    srcs = ["magnitudes.cc"],
    hdrs = ["magnitudes.h"],
    flavour = "hot",
    deps = ["//facts"],
)

tenon_folder(
    name = "precision",
    hdrs = ["passes.h"],
    exclude = ["magnitudes.*"],
    implementation_deps = [
        ":magnitudes",
        "//facts",
        "//formats/npz",
    ],
    deps = ["//pass_manager"],
)
