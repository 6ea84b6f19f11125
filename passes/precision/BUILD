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
    hdrs = [
        "keep_list.h",
        "ledger.h",
        "passes.h",
        "roles.h",
    ],
    exclude = ["magnitudes.*"],
    implementation_deps = [
        ":magnitudes",
        "//formats/npz",
    ],
    deps = [
        "//facts",
        "//pass_manager",
    ],
)
