load("//tools/bazel:defs.bzl", "tenon_test")

tenon_test(
    name = "apollo_test",
    srcs = ["mi_net_test.cc"],
    uses = [
        "//api/apollo",
        "//formats/npz",
    ],
)
