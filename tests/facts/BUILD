load("//bazel:defs.bzl", "tenon_test")

tenon_test(
    name = "facts_test",
    srcs = glob(["*.cc"]),
    uses = ["//facts"],
)
