# Passes that prepare a graph for any of tenon's own backends.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "lowering",
    hdrs = [
        "blocked_product_rules.h",
        "passes.h",
    ],
    implementation_deps = [
        "//ops/contrib",
        "//ops/fused",
        "//runtime",
    ],
    deps = ["//pass_manager"],
)
