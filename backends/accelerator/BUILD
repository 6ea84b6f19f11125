# One backend for every profile: judging, partitioning and the simulated device.
load("//tools/bazel:defs.bzl", "tenon_folder", "tenon_library")

tenon_library(
    name = "rounding",
    srcs = ["rounding.cc"],
    hdrs = ["rounding.h"],
    flavour = "hot",
    deps = ["//ir"],
)

# For the public headers.
tenon_library(
    name = "part_info",
    hdrs = ["part_info.h"],
    visibility = ["//tools/bazel:above_backends"],
)

tenon_folder(
    name = "accelerator",
    exclude = [
        "accelerator_target.*",
        "part_info.h",
        "rounding.*",
    ],
    implementation_deps = [
        "//ops/fused",
        "//verify",
    ],
    deps = [
        ":part_info",
        ":rounding",
        "//facts",
        "//formats/onnx",
        "//formats/profile",
        "//ops/math",
        "//ops/nn",
        "//pass_manager",
        "//passes/quantize",
        "//runtime",
    ],
)

tenon_library(
    name = "target",
    srcs = ["accelerator_target.cc"],
    hdrs = ["accelerator_target.h"],
    implementation_deps = [
        ":accelerator",
        "//analysis",
        "//analysis:job",
        "//backends/accelerator/legalize",
        "//backends/cpu",
        "//backends/engine",
        "//formats/npz",
    ],
    visibility = ["//tools/bazel:above_backends"],
)
