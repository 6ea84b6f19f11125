# Who runs a job's source, and the files that it writes: ONNX Runtime, or tenon.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "judges",
    implementation_deps = [
        "//analysis",
        "//facts",
        "//formats/onnx",
        "//passes/surgery",
        "//runtime/engine",
    ],
    private = [
        "onnx_file.h",
        "source_file.h",
    ],
    visibility = ["//tools/bazel:above_verify/judges"],
    deps = [
        "//analysis:job",
        "//verify",
    ],
)
