# Reference kernels of the operators in //ops/nn.
load("//tools/bazel:defs.bzl", "tenon_folder", "tenon_library")

tenon_library(
    name = "sweep",
    srcs = ["sweep.cc"],
    hdrs = ["sweep.h"],
    flavour = "hot",
    deps = ["//ops/nn"],
)

tenon_folder(
    name = "nn",
    hdrs = ["nn_kernels.h"],
    exclude = ["sweep.*"],
    deps = [
        ":sweep",
        "//eval",
        "//ops/nn",
    ],
)
