# Paddle's models, translated into the IR.
load("//tools/bazel:defs.bzl", "LLVM", "tenon_library")
load("//tools/bazel:proto.bzl", "tenon_proto_library")

tenon_proto_library(
    name = "program_desc",
    src = "program_desc.proto",
)

tenon_library(
    name = "paddle",
    srcs = glob(
        [
            "**/*.cc",
            "**/*.h",
        ],
        exclude = ["import.h"],
    ),
    hdrs = ["import.h"],
    implementation_deps = [":program_desc"],
    linkopts = LLVM,
    visibility = ["//tools/bazel:above_formats"],
    deps = [
        "//formats:import_options",
        "//ops",
    ],
)
