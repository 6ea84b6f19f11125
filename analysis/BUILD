# The stages of a job, and the reports that users append to them.
load("//tools/bazel:defs.bzl", "tenon_library")

package(default_visibility = ["//tools/bazel:above_analysis"])

tenon_library(
    name = "job",
    srcs = [
        "job.cc",
        "registry.cc",
        "target_def.cc",
    ],
    hdrs = [
        "job.h",
        "registry.h",
        "target_def.h",
    ],
    implementation_deps = ["//formats/onnx"],
    deps = [
        "//pass_builder",
        "//pass_manager",
    ],
)

tenon_library(
    name = "analysis",
    srcs = glob(["*_pass.cc"]) + [
        "importers.cc",
        "model_format.cc",
    ],
    hdrs = [
        "analysis_passes.h",
        "importers.h",
        "model_format.h",
    ],
    implementation_deps = [
        ":table",
        "//facts",
        "//formats/caffe",
        "//formats/onnx",
        "//formats/paddle",
        "//passes/debug",
        "//passes/surgery",
        "//runtime",
    ],
    deps = [":job"],
)

tenon_library(
    name = "table",
    srcs = ["table.cc"],
    hdrs = ["table.h"],
    deps = ["//support"],
)
