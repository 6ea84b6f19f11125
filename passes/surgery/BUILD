# Changes to a model's interface.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "surgery",
    hdrs = [
        "surgery.h",
        "wildcards.h",
    ],
    implementation_deps = [
        "//formats/npz",
        "//formats/onnx",
        "//ops/control",
        "//ops/math",
        "//ops/tensor",
        "//rewrite",
        "//verify",
    ],
    deps = [
        "//pass_builder",
        "//pass_manager",
    ],
)
