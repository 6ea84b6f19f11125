load("//tools/bazel:defs.bzl", "tenon_test")

# The libraries in extensions/ are built by tests/python/test_engines.py.
tenon_test(
    name = "engine_test",
    srcs = glob(["*_test.cc"]),
    uses = ["//formats/onnx"],
)
