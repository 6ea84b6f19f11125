load("//tools/bazel:defs.bzl", "tenon_test")

tenon_test(
    name = "legalize_test",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    uses = ["//backends/accelerator"],
)
