load("//tools/bazel:defs.bzl", "tenon_test")

tenon_test(
    name = "property_test",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    uses = [
        "//formats/onnx",
        "//ops/tensor",
        "//pass_builder",
    ],
)
