# Reference kernels of the math operators.
load("//tools/bazel:defs.bzl", "tenon_library")

_HOT_SRCS = [
    "matrix_product.cc",
    "numbers.cc",
]

_HOT_HDRS = [
    "matrix_product.h",
    "numbers.h",
]

_PUBLIC = [
    "math_kernels.h",
    "scalar_formulas.h",
]

tenon_library(
    name = "numbers",
    srcs = _HOT_SRCS,
    hdrs = _HOT_HDRS,
    flavour = "hot",
    deps = ["//eval"],
)

tenon_library(
    name = "math",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = _HOT_SRCS + _HOT_HDRS + _PUBLIC,
    ),
    hdrs = _PUBLIC,
    visibility = ["//tools/bazel:above_eval"],
    deps = [
        ":numbers",
        "//eval",
        "//ops/math",
    ],
)
