load("//tools/bazel:defs.bzl", "tenon_test")

tenon_test(
    name = "conformance_test",
    srcs = ["conformance_test.cc"],
    data = [
        "known_refusals.txt",
        "wrong_expectations.txt",
    ],
    uses = [
        "//formats/onnx",
        "//pass_builder",
        "//runtime",
    ],
)
