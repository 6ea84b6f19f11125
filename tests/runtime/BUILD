load("//tools/bazel:defs.bzl", "tenon_test")

tenon_test(
    name = "runtime_test",
    srcs = glob(["*.cc"]),
    deps = ["//tests/backends:cpu_run"],
)
