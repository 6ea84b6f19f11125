# Reference kernels of the math operators.
load("//tools/bazel:defs.bzl", "tenon_folder", "tenon_library")

tenon_library(
    name = "numbers",
    srcs = [
        "matrix_product.cc",
        "numbers.cc",
    ],
    hdrs = [
        "matrix_product.h",
        "numbers.h",
    ],
    flavour = "hot",
    deps = ["//eval"],
)

tenon_folder(
    name = "math",
    hdrs = [
        "math_kernels.h",
        "scalar_formulas.h",
    ],
    exclude = [
        "matrix_product.*",
        "numbers.*",
    ],
    deps = [
        ":numbers",
        "//eval",
        "//ops/math",
    ],
)
