# Definitions of the math operators.
load("//tools/bazel:defs.bzl", "tenon_library")

# What kernels and backends need to read a node as its type rule does.
_PUBLIC = [
    "einsum_equation.h",
    "math_ops.h",
    "reduce_ops.h",
]

tenon_library(
    name = "math",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = _PUBLIC,
    ),
    hdrs = _PUBLIC,
    visibility = ["//tools/bazel:above_ops"],
    deps = ["//ops"],
)
