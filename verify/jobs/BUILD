# Verifying, bisecting and testing whole jobs.
load("//tools/bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "jobs",
    srcs = [
        "bisect.cc",
        "golden_tests.cc",
        "verification.cc",
    ],
    hdrs = [
        "bisect.h",
        "golden_tests.h",
        "verification.h",
    ],
    implementation_deps = [
        "//backends/accelerator",
        "//backends/cpu",
        "//formats/npz",
        "//formats/onnx",
        "//formats/paddle",
        "//runtime",
    ],
    visibility = [
        "//api:__pkg__",
        "//tools/bazel:above_verify/jobs",
    ],
    deps = [
        "//api",
        "//verify",
    ],
)
