load("//tools/bazel:defs.bzl", "tenon_test")

tenon_test(
    name = "contrib_test",
    srcs = glob(["*.cc"]),
)
