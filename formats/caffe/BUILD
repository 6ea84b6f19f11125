# Caffe's models, translated into the IR.
load("//tools/bazel:defs.bzl", "LLVM", "tenon_folder")
load("//tools/bazel:proto.bzl", "tenon_proto_library")

tenon_proto_library(
    name = "schema",
    src = "tenon_caffe.proto",
)

tenon_folder(
    name = "caffe",
    hdrs = ["import.h"],
    implementation_deps = [":schema"],
    linkopts = LLVM,
    deps = [
        "//formats:import_options",
        "//ops",
    ],
)
