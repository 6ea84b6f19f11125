# `partition --compiler`: runs a vendor's compiler on the parts, and learns from what it refuses.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "compiler",
    hdrs = ["compile_parts.h"],
    implementation_deps = [
        "//formats/onnx",
        "//verify",
    ],
    deps = [
        "//analysis:job",
        "//backends/accelerator",
    ],
)
