load("//tools/bazel:defs.bzl", "tenon_test", "tenon_test_library")

tenon_test_library(
    name = "gpu_run",
    srcs = ["gpu_run.cc"],
    hdrs = ["gpu_run.h"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//tests/backends:cpu_run"],
)

tenon_test(
    name = "gpu_test",
    srcs = glob(["*_test.cc"]) + ["recording_device.h"],
    uses = [
        "//backends/gpu",
        "//backends/gpu/opencl",
    ],
    deps = [":gpu_run"],
)
