load("//tools/bazel:defs.bzl", "tenon_test")

tenon_test(
    name = "lowering_test",
    srcs = glob(["*.cc"]),
)
