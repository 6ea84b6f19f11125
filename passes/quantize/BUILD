# Passes that quantise a model.
load("//tools/bazel:defs.bzl", "tenon_folder", "tenon_library")

tenon_library(
    name = "numerics",
    srcs = [
        "channel_statistics.cc",
        "histogram.cc",
        "rescale_factors.cc",
        "weight_rounding.cc",
    ],
    hdrs = [
        "channel_statistics.h",
        "histogram.h",
        "rescale_factors.h",
        "weight_rounding.h",
    ],
    flavour = "kernel_loops",
    deps = [
        "//eval",
        "//facts",
        "//ops",
    ],
)

tenon_folder(
    name = "quantize",
    hdrs = [
        "form.h",
        "passes.h",
    ],
    exclude = [
        "channel_statistics.*",
        "histogram.*",
        "rescale_factors.*",
        "weight_rounding.*",
    ],
    implementation_deps = [
        ":numerics",
        "//eval",
        "//facts",
        "//ops/fused",
        "//passes/precision",
    ],
    deps = ["//pass_manager"],
)
