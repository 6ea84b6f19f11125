load("//tools/bazel:defs.bzl", "tenon_test")

tenon_test(
    name = "viz_test",
    srcs = glob(["*.cc"]),
    uses = ["//viz"],
)
