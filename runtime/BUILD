# The backend interface, size binding, the memory plan and the executor.
load("//bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "runtime",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//bazel:above_runtime"],
    deps = ["//rewrite"],
)
