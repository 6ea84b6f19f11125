load("//tools/bazel:defs.bzl", "tenon_test")

tenon_test(
    name = "quantize_passes_test",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    uses = ["//formats/npz"],
)
