load("//tools/bazel:defs.bzl", "tenon_test")

tenon_test(
    name = "facts_test",
    srcs = glob(
        ["*.cc"],
        exclude = ["calibration_test.cc"],
    ),
    uses = ["//facts"],
)

tenon_test(
    name = "calibration_test",
    srcs = ["calibration_test.cc"],
    uses = ["//facts"],
)
