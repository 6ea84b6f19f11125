# Paddle's models, translated into the IR.
load("//tools/bazel:defs.bzl", "LLVM", "tenon_folder")
load("//tools/bazel:proto.bzl", "tenon_proto_library")

tenon_proto_library(
    name = "program_desc",
    src = "program_desc.proto",
)

tenon_folder(
    name = "paddle",
    hdrs = ["import.h"],
    implementation_deps = [":program_desc"],
    linkopts = LLVM,
    deps = [
        "//formats:import_options",
        "//ops",
    ],
)
