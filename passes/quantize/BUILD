# Passes that quantise a model.
load("//tools/bazel:defs.bzl", "tenon_folder", "tenon_library")

tenon_library(
    name = "numerics",
    srcs = [
        "channel_statistics.cc",
        "error_feedback.cc",
        "error_feedback.h",
        "histogram.cc",
        "input_moments.cc",
        "rescale_factors.cc",
        "weight_rounding.cc",
    ],
    hdrs = [
        "channel_statistics.h",
        "histogram.h",
        "input_moments.h",
        "rescale_factors.h",
        "weight_rounding.h",
    ],
    # The pragmas let sums be vectorised. They need no OpenMP library.
    copts = [
        "-O3",
        "-fno-trapping-math",
        "-fopenmp-simd",
    ],
    deps = [
        "//eval",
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
        "error_feedback.*",
        "histogram.*",
        "input_moments.*",
        "rescale_factors.*",
        "weight_rounding.*",
    ],
    implementation_deps = [
        ":numerics",
        "//eval",
        "//eval/math",
        "//facts",
        "//ops/fused",
        "//ops/nn",
        "//passes/precision",
    ],
    deps = ["//pass_manager"],
)
