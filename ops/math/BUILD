# Definitions of the math operators.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "math",
    # What kernels and backends need to read a node as its type rule does.
    hdrs = [
        "einsum_equation.h",
        "math_ops.h",
        "reduce_ops.h",
    ],
    deps = ["//ops"],
)
