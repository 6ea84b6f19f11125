load("//bazel:defs.bzl", "tenon_test")

tenon_test(
    name = "checks_test",
    srcs = glob(["*.cc"]),
    uses = ["//analysis/checks"],
)
