load("//tools/bazel:defs.bzl", "tenon_test")

tenon_test(
    name = "formats_test",
    srcs = glob(["*.cc"]),
    uses = [
        "//formats/npz",
        "//formats/onnx",
    ],
)
