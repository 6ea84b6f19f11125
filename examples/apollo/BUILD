# Built and run by tests/python/test_caffe_import.py.
load("//tools/bazel:defs.bzl", "tenon_binary")

tenon_binary(
    name = "traffic_light",
    srcs = ["traffic_light.cc"],
    copts = ["-std=c++17"],
    deps = ["//api/apollo:headers"],
)
