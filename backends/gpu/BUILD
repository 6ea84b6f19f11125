# The targets "cuda" and "opencl": one backend for any device, with its passes and its list.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "gpu",
    implementation_deps = [
        "//analysis:job",
        "//backends/gpu/codegen",
        "//backends/gpu/cuda",
        "//backends/gpu/fusion",
        "//backends/gpu/opencl",
        "//backends/gpu/tiled",
        "//ops/contrib",
        "//passes/debug",
        "//passes/lowering",
        "//passes/quantize",
    ],
    deps = [
        "//backends/gpu/device",
        "//pass_manager",
    ],
)
