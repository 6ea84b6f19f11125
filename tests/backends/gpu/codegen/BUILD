load("//tools/bazel:defs.bzl", "tenon_test")

tenon_test(
    name = "codegen_test",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    uses = [
        "//backends/gpu/codegen",
        "//backends/gpu/opencl",
    ],
    deps = ["//tests/backends/gpu:gpu_run"],
)
