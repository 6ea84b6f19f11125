# OpenCL devices, through libraries that are loaded at run time.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "opencl",
    implementation_deps = [
        "//backends/gpu/codegen",
        "//backends/gpu/problems",
        "//runtime/engine",
    ],
    deps = [
        "//backends/gpu/device",
        "@device_headers",
    ],
)
